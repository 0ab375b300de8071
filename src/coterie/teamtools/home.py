"""`message_home`: an agent writes to its own chat in the middle of other work."""

import html
import re
import unicodedata
from collections.abc import Sequence

from coterie.actions.homes import STATUS, answers_at, home_of, post_home
from coterie.domain.tools import Call, Risk, Seat, Tool, ToolError, Toolset
from coterie.store.database import Database, Tx
from coterie.tasks.rows import check_lease
from coterie.tools.define import bind_all, tool

TAINTED_LIMIT = 280

# What a chat app would make tappable: URLs, bare domains, addresses, @names and /commands.
_LINK = re.compile(
    r"://|\]\(|\]:|\w\.[^\W\d]{2}|[a-z0-9]。[a-z]|\d+\.\d+\.\d+\.\d"
    r"|@\w|(?<!\w)/[a-z]|\b(?:mailto|tel|sms|tg):\S",
    re.IGNORECASE,
)
_CODE = re.compile(r"[`{}|]|~~~|<[a-z/!]|\$\(|&&|^(?: {4}|\t)|\s--?[a-z]", re.IGNORECASE | re.M)


class HomeTools(Toolset):
    def __init__(self, db: Database) -> None:
        self._db = db
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        # Also at home, where it refuses: one session's tools should not change between turns.
        own_work = seat.task.assignee == seat.agent.name and seat.task.spec.subagent is None
        return self._tools if seat.agent.home and own_work else ()

    @tool(Risk.NONE)
    async def message_home(self, call: Call, text: str) -> str:
        """Post progress, a question or a fuller result in your home chat, during other work."""
        task = call.seat.task
        if not text.strip():
            raise ToolError("The text is empty.")
        if call.tainted and (problem := _not_a_status(text)):
            raise ToolError(
                f"Not sent: {problem}. You have read outside content, so send at most "
                f"{TAINTED_LIMIT} characters with no links, domain or file names, or code. "
                "Put the details in your final reply."
            )

        def send(tx: Tx) -> None:
            check_lease(tx, task)
            if (home := home_of(tx, call.seat.settings.config, task.assignee)) is None:
                raise ToolError("You have no home chat any more. Put this in your reply.")
            if answers_at(tx, task, home):
                raise ToolError("This is your home chat. Put this in your reply.")
            post_home(tx, f"home/{call.key}", task, home, text, STATUS, call.tainted)

        await self._db.write(send)
        return "Queued for your home chat."


def _not_a_status(text: str) -> str | None:
    if len(text) > TAINTED_LIMIT:
        return f"it has {len(text)} characters"
    # Judged as it will show: `evil&#46;com` and `evil.**com**` both render as a domain.
    shown = unicodedata.normalize("NFKC", html.unescape(text))
    shown = "".join(c for c in shown if unicodedata.category(c) not in ("Cf", "Mn", "Mc"))
    if _LINK.search(re.sub(r"[*_~\\$]", "", shown)):
        return "it has a link"
    return "it has code" if _CODE.search(shown) else None
