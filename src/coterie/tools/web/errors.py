"""Failures that taint."""

from coterie.domain.tools import ToolError


class RemoteError(ToolError):
    """A failure whose message may hold text that the far side chose."""
