name: coterie

x-coterie: &coterie
  build: {context: .., dockerfile: deploy/Dockerfile}
  # A task with a worktree is pinned to its host and home, so the name must outlive a container.
  hostname: coterie
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env
  environment:
    DATABASE_URL: postgresql://coterie:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres/coterie
  volumes: [home:/var/lib/coterie, projects:/srv/projects]
  depends_on:
    postgres: {condition: service_healthy}
    config: {condition: service_completed_successfully}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *coterie
    ports: ["127.0.0.1:8484:8484"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8484/healthz')"]
      start_period: 30s

  worker:
    <<: *coterie
    command: [worker]
    deploy: {replicas: 2}

  # Coterie edits config.yaml itself, so the file lives in the volume. This writes the first one.
  config:
    build: {context: .., dockerfile: deploy/Dockerfile}
    volumes: [home:/var/lib/coterie]
    entrypoint:
      - sh
      - -c
      - >-
        mkdir -p home && cd home && (test -e config.yaml
        || echo 'database: {url_env: DATABASE_URL}' > config.yaml)

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: coterie
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, coterie]
      interval: 2s
      retries: 30

volumes:
  home:
  projects:
  postgres:
