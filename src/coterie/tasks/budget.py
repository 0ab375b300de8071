"""One budget for everything that descends from a request."""

from datetime import timedelta

from msgspec import Struct

from coterie.domain.approvals import Approval
from coterie.domain.local_time import last_midnight
from coterie.domain.models import Quote, Usage
from coterie.domain.settings import Config, Limits
from coterie.domain.tasks import Ending, Outcome, Reason, Request, Spec, Task, Wait
from coterie.domain.threads import RUNTIME
from coterie.store.database import Reader, Tx
from coterie.tasks.opening import open_task
from coterie.tasks.rows import get_task, select_tasks
from coterie.tasks.settling import end_tree
from coterie.threads.messages import post

RAISE_LIMITS = "limits"  # The rule of the approval that asks to go on.
_USEFUL_OUTPUT = 256


class Breach(Struct, frozen=True):
    limit: str
    value: float

    def __str__(self) -> str:
        return f"This request reached limits.{self.limit} ({self.value:,.12g})."


class Contended(Struct, frozen=True):
    """What is left is reserved by calls under way, which will give most of it back."""


class _DailyCap(Struct, frozen=True):
    column: str  # Of both `usage` and `tasks`.
    value: str
    usd: float | None
    tokens: int | None
    reached: str


def admit(db: Reader, parent: Task, request: Request, limits: Limits) -> Breach | None:
    """Why `parent` may not open this child, if it may not."""
    ((tasks, times),) = db.rows(
        "SELECT tree_tasks, allowance FROM tasks WHERE id = ?", parent.root_id
    )
    if request.nested and parent.depth >= limits.depth * times:
        return Breach("depth", limits.depth * times)
    if request.counted and tasks >= limits.tasks * times:
        return Breach("tasks", limits.tasks * times)
    return None


def reserve(tx: Tx, task: Task, quote: Quote, config: Config) -> int | Breach | Contended | Wait:
    """Set aside what one model call can cost, and return the output tokens that it may use."""
    ((tokens, usd, times),) = tx.rows(
        "SELECT tree_tokens, tree_usd, allowance FROM tasks WHERE id = ?", task.root_id
    )
    held_tokens, held_usd = _held(tx, task, "root_id", task.root_id)
    max_tokens, max_usd = config.limits.tokens * times, config.limits.usd * times
    by_tokens = max_tokens - tokens - held_tokens - quote.input
    by_usd = _affordable(quote, max_usd - usd - held_usd)
    output = min(quote.output, by_tokens, by_usd)
    result: int | Breach | Contended | Wait
    if output < quote.output and held_tokens:
        result = Contended()
    elif output < min(quote.output, _USEFUL_OUTPUT):
        result = Breach("tokens", max_tokens) if by_tokens <= by_usd else Breach("usd", max_usd)
    else:
        result = output
        for cap in _daily_caps(task, config):
            if isinstance(result, int):
                result = _within(cap, tx, task, quote, result, config)
    output = result if isinstance(result, int) else 0
    cost = quote.input * quote.input_price + output * quote.output_price
    reserved = (quote.input + output, cost) if isinstance(result, int) else (0, 0.0)
    tx.execute(
        "UPDATE tasks SET reserved_tokens = ?, reserved_usd = ?, account = ? WHERE id = ?",
        *(*reserved, task.spec.grant.account, task.id),
    )
    return result


def spend(tx: Tx, task: Task, usage: Usage) -> None:
    tx.execute(
        "INSERT INTO usage (at, task_id, root_id, agent, model, input, output, cache_read,"
        " cache_write, usd, account) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(tx.now, task.id, task.root_id, task.spec.agent, usage.model, usage.input),
        *(usage.output, usage.cache_read, usage.cache_write, usage.usd, task.spec.grant.account),
    )
    tx.execute(
        "UPDATE tasks SET tree_tokens = tree_tokens + ?, tree_usd = tree_usd + ? WHERE id = ?",
        *(usage.tokens, usage.usd or 0.0, task.root_id),
    )
    tx.execute("UPDATE tasks SET reserved_tokens = 0, reserved_usd = 0 WHERE id = ?", task.id)


def pause(tx: Tx, task: Task, breach: Breach) -> Wait | None:
    """Ask the request's person, once for all its tasks. With nobody to ask, end it: None."""
    root = get_task(tx, task.root_id)
    if root.spec.grant.approver is None:
        _end_request(tx, root, task, breach)
        return None
    asked = select_tasks(
        tx, "parent_id = ? AND requester = ? AND status = 'waiting'", root.id, RUNTIME
    )
    reason = f"{breach} Its work is paused."
    request = Request(
        to=root.spec.grant.approver,
        brief=f"{reason} Approve to allow as much again, or decline to stop it.",
        kind="approval",
        spec=Spec(
            agent=root.spec.agent,
            approval=Approval(rules=(RAISE_LIMITS,), reason=reason, preview="", savable=False),
        ),
        awaited=False,
        counted=False,
        nested=False,
    )
    key = f"limit/{task.id}/{task.epoch}"
    question = asked[0] if asked else open_task(tx, key, request, RUNTIME, root)
    return Wait(Reason.BUDGET, on=(question.id,), detail=str(breach))


def raise_limits(tx: Tx, root_id: str) -> None:
    tx.execute("UPDATE tasks SET allowance = allowance + 1 WHERE id = ?", root_id)


def _end_request(tx: Tx, root: Task, task: Task, breach: Breach) -> None:
    why = f"{breach} Raise that limit in config.yaml, or ask for less."
    end_tree(tx, root.id, Outcome(Ending.LIMIT, error=why))
    if root.status.settled and root.thread_id:
        post(tx, f"limit/{task.id}/{task.epoch}", root.thread_id, RUNTIME, why, kind="error")


def _held(db: Reader, task: Task, column: str, value: str) -> tuple[int, float]:
    ((tokens, usd),) = db.rows(
        "SELECT sum(reserved_tokens), sum(reserved_usd) FROM tasks"
        f" WHERE {column} = ? AND status = 'running' AND id <> ?",
        value,
        task.id,
    )
    return int(tokens or 0), usd or 0.0


def _affordable(quote: Quote, usd: float) -> int:
    left = usd - quote.input * quote.input_price
    if quote.output_price:
        return int(left // quote.output_price)
    return quote.output if left >= 0 or not quote.input_price else 0


def _daily_caps(task: Task, config: Config) -> list[_DailyCap]:
    agent, grant, caps = config.agents.get(task.spec.agent), task.spec.grant, []
    if agent and (agent.daily_usd or agent.daily_tokens):
        reached = f"{agent.name} reached its daily cap."
        caps.append(_DailyCap("agent", agent.name, agent.daily_usd, agent.daily_tokens, reached))
    if grant.account and (grant.daily_usd or grant.daily_tokens):
        reached = "This schedule reached its daily cap, which `coterie schedules edit` changes."
        caps.append(
            _DailyCap("account", grant.account, grant.daily_usd, grant.daily_tokens, reached)
        )
    return caps


def _within(
    cap: _DailyCap, db: Reader, task: Task, quote: Quote, output: int, config: Config
) -> int | Wait | Contended:
    today = last_midnight(db.now, config.timezone)
    ((tokens, usd),) = db.rows(
        "SELECT sum(input + output + cache_read + cache_write), sum(usd) FROM usage"
        f" WHERE at >= ? AND {cap.column} = ?",
        *(today.timestamp(), cap.value),
    )
    held_tokens, held_usd = _held(db, task, cap.column, cap.value)
    left = output
    if cap.tokens:
        left = min(left, cap.tokens - int(tokens or 0) - held_tokens - quote.input)
    if cap.usd:
        left = min(left, _affordable(quote, cap.usd - (usd or 0.0) - held_usd))
    if left < output and held_tokens:
        return Contended()
    if left < min(output, _USEFUL_OUTPUT):
        detail = f"{cap.reached} It continues at midnight."
        return Wait(Reason.BUDGET, until=(today + timedelta(days=1)).timestamp(), detail=detail)
    return left
