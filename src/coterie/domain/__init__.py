"""Frozen types and Protocols that every layer shares. No I/O."""
