"""A write that changes nothing, to learn whether writing works."""

from coterie.store.database import Tx


def probe_write(tx: Tx) -> None:
    # SQLite would skip an update to the same value.
    tx.execute("DELETE FROM migrations WHERE number = ?", 1)
    tx.execute("INSERT INTO migrations (number) VALUES (?)", 1)
