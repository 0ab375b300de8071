# From the top of the checkout: docker build -f deploy/Dockerfile -t coterie .
FROM python:3.15-slim AS build
ARG EXTRAS=postgres,otel
WORKDIR /source
COPY pyproject.toml README.md LICENSE requirements/dev.txt ./
COPY src src
# The locked versions, of only those packages that the chosen extras need.
RUN sed -n 's/ \\$//; /^[a-z]/p' dev.txt > versions.txt \
    && python -m venv /opt/coterie \
    && /opt/coterie/bin/pip install --no-cache-dir --constraint versions.txt ".[$EXTRAS]"

FROM python:3.15-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /var/lib/coterie --create-home coterie \
    && install --directory --owner coterie /srv/projects
COPY --from=build /opt/coterie /opt/coterie
ENV PATH=/opt/coterie/bin:$PATH COTERIE_HOME=/var/lib/coterie/home
USER coterie
WORKDIR /var/lib/coterie
VOLUME /var/lib/coterie
EXPOSE 8484
# tini collects the processes that agents' commands leave behind.
ENTRYPOINT ["tini", "--", "coterie"]
CMD ["serve", "--listen", "0.0.0.0:8484"]
