"""The HTTP API and the web workspace."""
