"""Messages that people and agents share, and the outbox."""
