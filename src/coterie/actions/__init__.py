"""Every write that a person or an agent can ask for."""
