"""The engine: open, wait and settle, each one transaction."""
