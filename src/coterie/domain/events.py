"""What watchers are told."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from coterie.domain.models import Delta


class Event(Struct, frozen=True):
    """A committed change. `id` is the cursor.

    Types: `task` (`status`, `epoch`), `message` (`id`), `step` (`calls`, each a name and its
    shortened arguments), `steer`, and whatever a feature adds.
    """

    id: int
    at: float
    type: str
    task_id: str | None
    root_id: str | None
    thread_id: str | None
    data: Mapping[str, Any]


class Live(Struct, frozen=True):
    """A piece of a reply in progress. It is not stored, so a reconnect does not replay it."""

    task_id: str
    root_id: str
    thread_id: str | None
    delta: Delta
    reply: int = 0  # Tells a task's replies apart.
    after: int = 0  # The id of an event that it must not overtake.
