"""The board with 100,000 finished and 10,000 waiting cards: `python -m bench.board`."""

import asyncio
import sys
from functools import partial

from bench.scratch import median_ms, scratch_core
from coterie.actions.board import card_request
from coterie.actions.core import Core
from coterie.domain.tasks import OWNER, Ending, Outcome, Spec, Status
from coterie.queries.board import board, column
from coterie.store.database import Tx
from coterie.tasks.opening import open_task, task_id_for
from coterie.tasks.settling import settle

FINISHED = 100_000
BATCH = 500
TARGET = 1.5


def fill(start: int, tx: Tx) -> None:
    """The first card stays queued, and one in eleven waits for it."""
    for n in range(start, start + BATCH):
        agent, after = ("lead", "ops")[n % 2], [task_id_for("0")] if n % 11 == 1 else []
        request = card_request(tx, agent, Spec(agent=agent), f"Card {n}", 0, after, None)
        card = open_task(tx, str(n), request, OWNER)
        if n and not after:
            settle(tx, card.id, Outcome(Ending.ANSWERED, "Done"))


async def times(core: Core, cards: int) -> dict[str, float]:
    views = {
        "the board": board,
        "one agent's": partial(board, assignee="ops"),
        "a late page": partial(column, status=Status.WAITING, cursor=f"0_{cards - BATCH // 2}"),
    }
    return {name: await median_ms(partial(core.db.read, view), 200) for name, view in views.items()}


async def main(*database_env: str) -> int:
    cards = FINISHED * 11 // 10
    async with scratch_core(*database_env) as core:
        await core.engine.write(partial(fill, 0))
        small = await times(core, BATCH)
        for start in range(BATCH, cards, BATCH):
            await core.engine.write(partial(fill, start))
        large = await times(core, cards)
    for name in small:
        print(f"{name:14}{small[name]:6.2f} ms with {BATCH}, {large[name]:6.2f} ms with {cards:,}")
    return int(any(large[name] > TARGET * small[name] for name in small))


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
