"""Project context, stored in Whyve's format."""
