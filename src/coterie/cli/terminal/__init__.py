"""`run` and `chat`. With a server running they import little, so that they start at once."""
