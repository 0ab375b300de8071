"""Long outputs are stored whole, and reach the model as excerpts that it can page through."""

from coterie.domain.entries import ToolResult
from coterie.domain.execution import Journal
from coterie.domain.files import File
from coterie.domain.tools import Call, Output, Risk, ToolError
from coterie.tools.define import tool

MAX_RESULT_BYTES = 30_000
_MAX_STORED_BYTES = 32 * 2**20
_NOTE_BYTES = 200


def result_bytes(window: int) -> int:
    """The largest result for a model: an eighth of a small window, at three bytes a token."""
    return max(1000, min(MAX_RESULT_BYTES, window * 3 // 8))


async def fit(text: str, limit: int, journal: Journal) -> tuple[str, str]:
    """The text or an excerpt of it, and the id under which the whole is stored, if it is."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode(), ""
    stored = await journal.store(File("output.txt", "text/plain", data[:_MAX_STORED_BYTES]))
    room = limit - _NOTE_BYTES
    head, tail = _page(data, 0, room * 3 // 4), data[-(room // 4) :].decode(errors="ignore")
    note = f'[Excerpt of {len(data):,} bytes. Next: read_output("{stored.id}", offset={len(head)})]'
    return f"{head.decode()}\n{note}\n{tail}", stored.id


class OutputReader:
    def __init__(self, journal: Journal, limit: int) -> None:
        self._journal = journal
        self._limit = limit

    @tool(Risk.NONE, pure=True)
    async def read_output(self, call: Call, id: str, offset: int = 0) -> Output:
        """Read on in a long output that was shown as an excerpt."""
        data = (await self._journal.load(id)).data
        if not 0 <= offset < len(data):
            raise ToolError(f"The offset must be from 0 to {len(data) - 1}.")
        page = _page(data, offset, self._limit - _NOTE_BYTES)
        end = offset + len(page)
        more = f"\n[{len(data) - end:,} more bytes from offset={end}]" if end < len(data) else ""
        outside = any(
            isinstance(message, ToolResult) and message.stored == id and message.outside
            for message in self._journal.transcript.messages
        )
        return Output(page.decode(errors="replace") + more, outside=outside)


def _page(data: bytes, start: int, size: int) -> bytes:
    """Ends between characters, so that pages join up to the whole."""
    end = start + size
    while start < end < len(data) and data[end] & 0xC0 == 0x80:
        end -= 1
    return data[start:end]
