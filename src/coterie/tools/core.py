"""The tools that work on this machine: files and commands."""

import asyncio
from collections.abc import Sequence

from coterie.domain.tools import Seat, Tool, Toolset
from coterie.tools.define import bind_all
from coterie.tools.files.tools import FileTools
from coterie.tools.sandbox.wrapping import sandbox_problem
from coterie.tools.shell.tool import shell


class LocalTools(Toolset):
    def __init__(self) -> None:
        self._tools = (*bind_all(FileTools()), shell.bind())
        self._probed = False

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        if not self._probed:
            # The first probe blocks, and `shell` needs its answer on the event loop.
            await asyncio.to_thread(sandbox_problem)
            self._probed = True
        return self._tools
