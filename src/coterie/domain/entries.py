"""A session's entries: one neutral form, from which each provider's request is built."""

from typing import Any, Literal

from msgspec import Struct

from coterie.domain.approvals import Approval
from coterie.domain.files import File, FileRef


class ToolCall(Struct, frozen=True):
    id: str  # Unique in the session once stored; a provider's own may be empty or reused.
    name: str
    arguments: str  # As the model wrote them, which may not be JSON.


class _Entry(Struct, frozen=True, omit_defaults=True, tag_field="type", tag=str.lower):
    pass


class User(_Entry, frozen=True):
    text: str
    files: tuple[File, ...] = ()
    origin: Literal["brief", "steer", "feedback", "note"] = "note"
    by_person: bool = False
    tainted: bool = False
    stored: str = ""  # The id of the whole text, when `text` is an excerpt.


class Assistant(_Entry, frozen=True):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    model: str = ""  # `provider/model`.
    native: Any = None  # JSON that only `model` understands, such as signed reasoning.
    truncated: bool = False  # It stopped at the output limit.
    context_tokens: int = 0  # Input and output together, as the provider counted them.


class ToolResult(_Entry, frozen=True):
    call_id: str
    text: str
    error: bool = False
    files: tuple[File, ...] = ()
    tainted: bool = False
    outside: bool = False  # Outside text itself, rather than an agent's account of it.
    stored: str = ""  # The id of the whole output, when `text` is an excerpt.
    by_person: bool = False  # A person's answer to a question.
    attachment: FileRef | None = None  # It goes to the requester with the answer.


Message = User | Assistant | ToolResult
"""The entries that a model reads."""


class Started(_Entry, frozen=True):
    """A call with effects is about to run. With no result after it, its outcome is unknown."""

    call_id: str


class Asked(_Entry, frozen=True):
    """A call waits on another task: for its result or, with `approval`, for leave to run."""

    call_id: str
    task_id: str
    approval: Approval | None = None
    of_person: bool = False


class Ended(_Entry, frozen=True):
    """The task ended without an answer, so its open calls will get no result."""

    why: str
    calls: tuple[str, ...] = ()  # Its own: the session's open calls may be a later task's.


class Prefix(_Entry, frozen=True):
    """The frozen system prompt, and a digest of the parts that the owner wrote."""

    text: str
    fingerprint: str


class Summary(_Entry, frozen=True):
    """Stands for all that came before it, followed by the latest messages as they were."""

    text: str
    kept: tuple[Message, ...] = ()
    tainted: bool = False
    pending: dict[str, str] = {}  # The name, by id, of each call whose result is still to come.
    has_excerpts: bool = False


class Marker(_Entry, frozen=True):
    """An executor's own bookmark, such as the id of a session in another program."""

    key: str
    value: str


Entry = User | Assistant | ToolResult | Started | Asked | Ended | Prefix | Summary | Marker
