"""Coterie: a self-hosted runtime for teams of AI agents."""
