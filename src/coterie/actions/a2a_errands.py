"""Requests that are owed to other servers: a webhook to notify, a peer's task to cancel."""

from typing import Literal

from coterie.domain.errors import Invalid
from coterie.domain.ids import derived_id
from coterie.domain.tasks import Task, is_peer
from coterie.queries.a2a import Webhook, webhooks
from coterie.queries.board import CARD
from coterie.store.database import Tx, to_json
from coterie.store.events import emit
from coterie.tasks.rows import get_task

Table = Literal["a2a_webhooks", "a2a_remote_tasks"]  # Each is also the type of its event.
MAX_WEBHOOKS = 10


def add_webhook(tx: Tx, task_id: str, webhook: Webhook) -> None:
    if len({webhook.name, *(each.name for each in webhooks(tx, task_id))}) > MAX_WEBHOOKS:
        raise Invalid(f"A task can have {MAX_WEBHOOKS} webhooks. Delete one first.")
    tx.execute(
        "INSERT INTO a2a_webhooks (id, task_id, settings) VALUES (?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET settings = excluded.settings",
        *(_webhook_id(task_id, webhook.name), task_id, to_json(webhook)),
    )
    # It hears the present state at once, since the task may have ended a moment ago.
    _owe(tx, "a2a_webhooks", "id = ?", _webhook_id(task_id, webhook.name))


def remove_webhook(tx: Tx, task_id: str, name: str) -> None:
    tx.execute("DELETE FROM a2a_webhooks WHERE id = ?", _webhook_id(task_id, name))


def notify_webhooks(tx: Tx, task_id: str) -> None:
    _owe(tx, "a2a_webhooks", "task_id = ?", task_id)


def track_remote(tx: Tx, task: Task, remote_id: str) -> None:
    """It checks no lease: the peer has the work even if our task was stopped meanwhile."""
    tx.execute(
        "INSERT INTO a2a_remote_tasks (id, task_id, peer, remote_id) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        *(_remote_id(task, remote_id), task.id, task.assignee, remote_id),
    )
    cancel_abandoned(tx, get_task(tx, task.id))


def forget_remote(tx: Tx, task: Task, remote_id: str) -> None:
    tx.execute("DELETE FROM a2a_remote_tasks WHERE id = ?", _remote_id(task, remote_id))


def cancel_abandoned(tx: Tx, task: Task) -> None:
    """An engine observer: a peer is told to stop once our task has ended or gone to another."""
    if is_peer(task.assignee) or task.kind == CARD:
        still_wanted = "" if task.status.settled else task.assignee
        where = "task_id = ? AND peer <> ? AND owed = 0"
        _owe(tx, "a2a_remote_tasks", where, task.id, still_wanted)


def record_attempt(tx: Tx, table: Table, errand: str, owed: int, again_in: float | None) -> None:
    tx.execute(
        f"UPDATE {table} SET due_at = ?, attempts = attempts + 1 WHERE id = ? AND owed = ?",
        *(None if again_in is None else tx.now + again_in, errand, owed),
    )


def _owe(tx: Tx, table: Table, where: str, *arguments: str) -> None:
    sql = f"UPDATE {table} SET due_at = ?, owed = owed + 1, attempts = 0 WHERE {where} RETURNING id"
    if tx.rows(sql, tx.now, *arguments):
        emit(tx, table, {})


def _webhook_id(task_id: str, name: str) -> str:
    return derived_id("w", f"{task_id}/{name}")


def _remote_id(task: Task, remote_id: str) -> str:
    return derived_id("x", f"{task.id}/{task.assignee}/{remote_id}")
