"""One module a command. Each exposes it as `command`, and is imported only when it runs."""
