"""A script in which the user's message says which tools to call."""

import json

from tests.fakes.provider import Reply, call


def order(tool, /, **arguments):
    return f"DO {json.dumps([tool, arguments], ensure_ascii=False)}\n"


def obeying(seen):
    """Makes the calls that `order` wrote, one a step, and answers with the last one's result."""
    last = max(n for n, turn in enumerate(seen.messages) if turn.role == "user")
    orders = [line[3:] for line in seen.last_user.splitlines() if line.startswith("DO ")]
    done = sum(turn.role == "assistant" for turn in seen.messages[last:])
    if done < len(orders):
        tool, arguments = json.loads(orders[done])
        return Reply(calls=[call(tool, **arguments)])
    return "\n".join(seen.results) or f"Heard: {seen.last_user}"
