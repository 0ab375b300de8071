"""The tools that work on this machine: files and commands."""

from collections.abc import Sequence

from coterie.domain.tools import Seat, Tool, Toolset
from coterie.tools.define import bind_all
from coterie.tools.files.tools import FileTools


class LocalTools(Toolset):
    def __init__(self) -> None:
        self._tools = tuple(bind_all(FileTools()))

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        return self._tools
