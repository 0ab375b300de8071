"""Sharing work among the processes on one PostgreSQL database."""
