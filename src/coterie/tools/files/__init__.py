"""Reading, writing and searching files."""
