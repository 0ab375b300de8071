"""`attach_file`: sends a file along with the task's answer."""

import asyncio
import mimetypes
from collections.abc import Sequence
from pathlib import Path

from coterie.domain.files import File
from coterie.domain.settings import Secrets
from coterie.domain.tools import Call, Intent, Output, Risk, Seat, Tool, ToolError, Toolset
from coterie.tools.define import bind_all, tool
from coterie.tools.files.disk import explained, open_file
from coterie.tools.files.tools import cleared, intent_for

MAX_ATTACHMENT_BYTES = 20 * 2**20


class AttachTools(Toolset):
    def __init__(self) -> None:
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        task = seat.task
        # A person at a terminal already has the folder, and OpenAI's API has no place for a file.
        at_a_terminal = task.spec.grant.origin and not task.project_id
        is_heard = task.spec.grant.approver and not at_a_terminal
        return self._tools if task.replies and is_heard and "core" in seat.toolsets else ()

    def _attaching(self, call: Call, path: str) -> Intent:
        return intent_for(call, "attach_file", Risk.READ, path)

    @tool(Risk.READ, _attaching)
    async def attach_file(self, call: Call, path: str) -> Output:
        """Send a file with your answer."""
        target = cleared(self._attaching(call, path), call)
        file = await asyncio.to_thread(_load, target, call.seat.settings.secrets)
        return Output(f"{file.name} will be sent with your answer.", attachment=file)


def _load(path: Path, secrets: Secrets) -> File:
    with explained(path):
        handle, size = open_file(path)
        with handle:
            if not 0 < size <= MAX_ATTACHMENT_BYTES:
                raise ToolError(f"{path} has {size:,} bytes; it must have 1 byte to 20 MiB.")
            data = handle.read(size)
    text = data.decode(errors="replace")
    if secrets.redact(text) != text:
        raise ToolError(f"{path} holds a secret. Attach a copy without it.")
    name = path.name.encode(errors="replace").decode()
    return File(name, mimetypes.guess_type(name)[0] or "application/octet-stream", data)
