"""Search over 100,000 memories: `python -m bench.memory [VARIABLE_WITH_A_POSTGRESQL_URL]`."""

import asyncio
import itertools
import random
import string
import sys
from functools import partial

from bench.scratch import median_ms, scratch_core
from coterie.actions.core import Core
from coterie.actions.memory import remember, save
from coterie.queries.memory import list_memories, search_memories, working_notes
from coterie.store.database import Reader, Tx

MEMORIES = 100_000
TARGET_MS = 20


def corpus(memories: int) -> tuple[list[str], dict[str, str]]:
    """Words fall as in real text, by Zipf's law. `left` and `right` are common but never meet."""
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=3 + n % 7)) for n in range(30_000)]
    han = [chr(0x4E00 + n) for n in range(30_000 // 10)] * 10
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    texts = [
        f"the {('left', 'right')[n % 2]} "
        + " ".join(chance.choices(words, cum_weights=weights, k=18))
        + (" 회의는 " + "".join(chance.choices(han, cum_weights=weights, k=12))) * (n % 3 == 0)
        for n in range(memories)
    ]
    return texts, {
        "a word in every memory": "the",
        "a rare word": words[20_000],
        "no match": "zzzzzzzzzz",
        "two common words that never meet": "left right",
        "twelve common words": " ".join(words[:12]),
        "a question": f"the left {words[1]} {words[40]} {words[9000]}",
        "one common Han character": han[0],
        "a Han phrase": "".join(han[:8]),
        "two Hangul syllables": "회의",
    }


def fill(core: Core, texts: list[str], numbers: range, tx: Tx) -> None:
    for n in numbers:
        save(tx, core, "lead", f"mem_{n}", texts[n], "lead")


def as_the_tool_does(query: str, db: Reader) -> None:
    for tainted in (False, True):
        search_memories(db, "lead", query, 10, tainted)


def briefing(db: Reader) -> None:
    working_notes(db, "lead")
    list_memories(db, "lead", 12, tainted=False)


async def main(*database_env: str) -> int:
    texts, queries = corpus(MEMORIES)
    async with scratch_core(*database_env) as core:
        for start in range(0, MEMORIES, 1000):
            await core.db.write(partial(fill, core, texts, range(start, start + 1000)))
        await core.db.write(lambda tx: tx.dialect == "postgres" and tx.execute("ANALYZE"))
        times = {
            name: await median_ms(partial(core.db.scan, partial(as_the_tool_does, query)))
            for name, query in queries.items()
        }
        others = {
            "(a session's briefing)": await median_ms(partial(core.db.read, briefing)),
            "(saving one)": await median_ms(partial(remember, core, "lead", texts[0])),
        }
    for name, ms in (times | others).items():
        print(f"{name:36}{ms:7.2f} ms")
    return int(max(times.values()) > TARGET_MS)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
