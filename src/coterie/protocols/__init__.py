"""The OpenAI-compatible API, A2A and ACP."""
