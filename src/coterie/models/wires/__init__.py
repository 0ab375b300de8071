"""The wire formats: each builds a request and reads a reply, and does no I/O."""
