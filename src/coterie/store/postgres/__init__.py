"""Storage on PostgreSQL. Nothing here is imported unless `database.url_env` is set."""
