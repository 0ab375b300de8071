"""What agents can do, and the rules that guard it."""
