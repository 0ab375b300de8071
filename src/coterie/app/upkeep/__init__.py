"""Backing up, restoring and moving a home."""
