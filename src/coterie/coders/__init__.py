"""Executors that run Claude Code, Codex and ACP agents."""
