"""A very large SQLite store, quickly: a real server does each kind of work once, and SQL repeats
every row that this work left, in every table, under new ids."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import apsw

from bench.processes import Failure
from bench.script import Order
from bench.trial import ANSWER_SECONDS, Trial
from coterie.config.home import find_home

READS = 4  # With its question and its answer, a task then stores ten transcript entries.
MESSAGES_PER_TASK = 10
FINISHED_PER_WAITING = 10
LONG_THREAD, WIDE_TREE = 10_000, 1000
DAYS = 28
TEXT = "The cause is in `cart.py`, and **one line** mends it:\n\n```python\nreturn a * b\n```\n\n"
_LINKS = {"id", "task_id", "root_id", "parent_id", "session_id", "thread_id", "message_id"}
_LINKS |= {"waiter", "target"}
_TIMES = {"at", "created_at", "settled_at", "started_at", "ended_at"}
# Real ids are hashes, so the copies' must not sort in the order of their making either.
_SUFFIX = "printf('%08x', n * 2654435761 % 4294967296)"


@dataclass(frozen=True)
class Sample:
    """The ids of one of each thing. Both sizes of store have them."""

    project: str
    channel: str
    thread: str
    long_thread: str
    answered: str  # A task in a thread of its own.
    card: str
    waiting_card: str
    waiting_chat: str
    tree: str


async def call(trial: Trial, path: str, /, **body: Any) -> Any:
    """A POST if there is a body."""
    method = "POST" if body else "GET"
    return json.loads(await trial.product.request(method, path, json=body or None))


async def reach(trial: Trial, task: str, wanted: str) -> str:
    async with asyncio.timeout(ANSWER_SECONDS):
        while (status := (await call(trial, f"/api/tasks/{task}"))["status"]) != wanted:
            if status in ("done", "failed", "cancelled"):
                raise Failure(f"a task that should be {wanted} is {status}")
            await asyncio.sleep(0.02)
    return task


async def seed(trial: Trial) -> Sample:
    """Leaves a nearly empty store, and no server."""
    server = await trial.start()
    folder = str(trial.product.workspace)
    project = (await call(trial, "/api/projects", name="bench", path=folder))["id"]
    channel = (await call(trial, f"/api/projects/{project}/channels", name="bench"))["id"]

    async def thread(order: Order) -> tuple[str, str]:
        text = f"@lead A thread to read {order}"
        posted = await call(trial, f"/api/channels/{channel}/threads", text=text)
        (task,) = posted["tasks"]
        return posted["thread"], await reach(trial, task, "done")

    async def card(order: Order, status: str) -> str:
        filed = await call(trial, "/api/cards", title="A card", body=str(order), assignee="lead")
        return await reach(trial, filed["id"], status)

    async def chat(order: Order, status: str) -> str:
        said = await call(trial, "/api/chat", conversation=order.kind, text=str(order))
        return await reach(trial, said["task"], status)

    sample = Sample(
        project,
        channel,
        thread=(await thread(Order("say")))[0],
        long_thread=(await thread(Order("say")))[0],
        answered=(await thread(Order("read", READS)))[1],
        card=await card(Order("read", READS), "done"),
        waiting_card=await card(Order("ask"), "waiting"),
        waiting_chat=await chat(Order("ask"), "waiting"),
        tree=await chat(Order("fan", 2), "done"),
    )
    server.kill()
    return sample


def enlarge(trial: Trial, sample: Sample, finished: int) -> None:
    """Half of the finished and of the waiting tasks are cards. The server must be stopped."""
    half, waiting = finished // 2, finished // FINISHED_PER_WAITING // 2
    with contextlib.closing(apsw.Connection(str(find_home(trial.product.env).database))) as db:
        db.execute("PRAGMA journal_mode = OFF; PRAGMA cache_size = -200000").fetchall()
        with db:
            sql = "SELECT thread_id FROM tasks WHERE id = ?"
            _lengthen(db, db.execute(sql, (sample.answered,)).get, 2 * MESSAGES_PER_TASK - 2)
            sql = "SELECT id, session_id FROM tasks WHERE parent_id = ? LIMIT 1"
            child = db.execute(sql, (sample.tree,)).get
            # Rows are picked while the store is still small, since picking them scans it.
            plan = [
                *_copies(db, _ids_of(db, sample.answered), half),
                *_copies(db, _ids_of(db, sample.card), half),
                *_copies(db, _ids_of(db, sample.waiting_card), waiting),
                *_copies(db, _ids_of(db, sample.waiting_chat), waiting),
                *_copies(db, child, WIDE_TREE, days=0),
            ]
            for statement in plan:
                db.execute(statement)
            _lengthen(db, sample.long_thread, LONG_THREAD)
            db.execute(
                "UPDATE channel_threads AS t SET (posts, last_post) ="
                " (SELECT count(*), max(seq) FROM messages WHERE thread_id = t.thread_id)"
            )
        db.pragma("journal_mode", "wal")


def _counting(times: int) -> str:
    return f"WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {times})"


def _lengthen(db: apsw.Connection, thread: str, messages: int) -> None:
    db.execute(
        f"{_counting(messages)} INSERT INTO messages"
        " (id, thread_id, author, kind, files, tainted, created_at, text)"
        " SELECT id || '.' || n, thread_id, 'lead', kind, files, tainted, created_at,"
        " ? || 'note' || n FROM c, (SELECT * FROM messages WHERE thread_id = ? LIMIT 1)",
        (TEXT, thread),
    )


def _ids_of(db: apsw.Connection, request: str) -> list[str]:
    rows = db.execute(
        "SELECT t.id, session_id, t.thread_id, m.id FROM tasks t"
        " LEFT JOIN messages m ON m.thread_id = t.thread_id WHERE root_id = ?",
        (request,),
    )
    return sorted({name for row in rows for name in row if name})


def _copies(db: apsw.Connection, ids: Sequence[str], times: int, days: int = DAYS) -> list[str]:
    """Statements that repeat every row that has one of `ids`, spread over the last `days`."""
    among, statements = ", ".join(f"'{name}'" for name in ids), []

    def value(name: str) -> str:
        if name in ("id", "address"):
            return f"{name} || suffix"
        if name in _LINKS:
            return f"iif(new_{name}, {name} || suffix, {name})"
        if name == "body":  # An entry names the task that its call waits for.
            for task in filter(lambda each: each.startswith("t_"), ids):
                name = f"replace({name}, '{task}', '{task}' || suffix)"
        if name in _TIMES:
            return f"{name} - ({times} - n) * {days * 86_400 / times}"
        return name

    tables = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"
    for (table,) in db.execute(tables).fetchall():
        columns = db.execute("SELECT name, type, pk FROM pragma_table_info(?)", (table,))
        names = [name for name, kind, key in columns if not (key and kind == "INTEGER")]
        if not (links := sorted(_LINKS.intersection(names))):
            continue
        picked = f"picked_{table}_{ids[0]}"
        db.execute(
            f"CREATE TEMP TABLE {picked} AS"
            f" SELECT *, {', '.join(f'{link} IN ({among}) AS new_{link}' for link in links)}"
            f" FROM {table} WHERE {' OR '.join(f'new_{link}' for link in links)}"
        )
        if db.execute(f"SELECT count(*) FROM {picked}").get:
            statements.append(
                f"{_counting(times)} INSERT INTO {table} ({', '.join(names)})"
                f" SELECT {', '.join(map(value, names))}"
                f" FROM (SELECT n, {_SUFFIX} AS suffix FROM c) CROSS JOIN {picked}"
            )
    return statements
