"""Serves an agent to an editor over the Agent Client Protocol."""
