"""A project's shared context, as files in Whyve's format."""
