"""The rows of the outbox, as a connector works through them."""

from collections.abc import Iterable

from msgspec import Struct

from coterie.domain.errors import LeaseLost
from coterie.store.database import Reader, Tx
from coterie.store.events import emit
from coterie.threads.threads import thread_id_for


class Delivery(Struct):
    seq: int
    message_id: str
    connector: str
    address: str
    status: str  # `pending`, then `sent`, `unconfirmed` or `failed`.
    parts_done: int
    sending_since: float | None
    doubted_part: int | None
    problem: str
    refusal: str


def pending_addresses(db: Reader, connector: str) -> list[str]:
    sql = "SELECT DISTINCT address FROM deliveries WHERE connector = ? AND status = 'pending'"
    return db.column(sql, connector)


def addresses_of(db: Reader, connector: str, thread_ids: Iterable[str]) -> list[str]:
    sql = "SELECT address FROM threads WHERE id = ? AND connector = ?"
    return [address for each in thread_ids for address in db.column(sql, each, connector)]


def next_to(db: Reader, address: str) -> Delivery | None:
    row = db.row(
        f"SELECT {', '.join(Delivery.__struct_fields__)} FROM deliveries"
        " WHERE address = ? AND status = 'pending' ORDER BY seq LIMIT 1",
        address,
    )
    return Delivery(*row) if row else None


def save(tx: Tx, delivery: Delivery, holder: str) -> None:
    check_holder(tx, delivery.connector, holder)
    tx.execute(
        "UPDATE deliveries SET status = ?, parts_done = ?, sending_since = ?, doubted_part = ?,"
        " problem = ?, refusal = ? WHERE seq = ?",
        *(delivery.status, delivery.parts_done, delivery.sending_since, delivery.doubted_part),
        *(delivery.problem, delivery.refusal, delivery.seq),
    )
    if delivery.status != "pending":
        data = {"id": delivery.message_id, "status": delivery.status}
        emit(tx, "delivery", data, thread_id=thread_id_for(delivery.address))


def check_holder(db: Reader, connector: str, holder: str) -> None:
    if db.value("SELECT holder FROM connectors WHERE name = ?", connector) != holder:
        raise LeaseLost(f"Another server now runs {connector}.")
