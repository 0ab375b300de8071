"""How much work is outstanding, across every process."""

from msgspec import Struct

from coterie.domain.tasks import Reason
from coterie.store.database import Reader


class Load(Struct, frozen=True):
    queued: int
    running: int
    waiting: dict[str, int]  # By reason.
    undelivered: dict[str, int]  # By connector.


def load(db: Reader) -> Load:
    rows = db.rows(
        "SELECT coalesce(waiting_on, status), count(*) FROM tasks WHERE settled_at IS NULL"
        " GROUP BY coalesce(waiting_on, status)"
    )
    counts = {row[0]: row[1] for row in rows}
    pending = db.rows(
        "SELECT connector, count(*) FROM deliveries WHERE status = 'pending' GROUP BY connector"
    )
    return Load(
        counts.get("queued", 0),
        counts.get("running", 0),
        {reason.value: counts.get(reason.value, 0) for reason in Reason},
        {row[0]: row[1] for row in pending},
    )
