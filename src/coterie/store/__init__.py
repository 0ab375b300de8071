"""Connections, migrations and the event log."""
