"""Connectors to chat platforms."""
