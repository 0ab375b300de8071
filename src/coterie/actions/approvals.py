"""Approvals and questions: who is asked, and what an answer does."""

import re

from coterie.actions.core import Core
from coterie.actions.intake import check_text
from coterie.config.edit import Append, edit
from coterie.domain.approvals import Approval, Denial, Scope
from coterie.domain.errors import Conflict, Invalid, NotFound
from coterie.domain.ids import derived_id
from coterie.domain.markdown import fenced
from coterie.domain.tasks import (
    APPROVED,
    DECLINED,
    OWNER,
    STOPPED,
    Ending,
    Grant,
    Outcome,
    Request,
    Spec,
    Task,
    is_person,
)
from coterie.domain.tools import Seat
from coterie.store.database import Database, Tx
from coterie.tasks.budget import RAISE_LIMITS, raise_limits
from coterie.tasks.rows import get_task
from coterie.tasks.settling import cancel, settle
from coterie.threads.messages import post

_HOST = "host:"
_HOST_RULE = re.compile(rf"{_HOST}[^*?\[]+")  # In `allow_hosts`, a wildcard would allow others.


class StoredApprovers:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def standing(self, seat: Seat) -> frozenset[str]:
        sql = "SELECT rule FROM rules WHERE root_id = ? OR (root_id = '' AND agent = ?)"
        task = seat.task
        return frozenset(
            await self._db.read(lambda db: db.column(sql, task.root_id, task.spec.agent))
        )

    def route(self, seat: Seat, approval: Approval, tainted: bool) -> Request | Denial:
        task, config = seat.task, seat.settings.config
        agent, grant = config.agents.get(seat.agent.name, seat.agent), task.spec.grant
        silent_subagent = grant.subagent and config.subagents.approvals == "deny"
        person = None if silent_subagent else grant.approver
        if agent.approvals != "human" and not (tainted or approval.person_only):
            to = f"reviewer:{agent.name}"
            spec = Spec(
                agent=agent.name,
                grant=Grant(approver=person if agent.approvals == "reviewer_then_human" else None),
                models=(agent.reviewer_model,) if agent.reviewer_model else (),
                instructions=task.brief[:4000],
                approval=approval,
            )
        elif person:
            to, spec = person, Spec(agent=agent.name, approval=approval)
        else:
            nobody = (
                "a sub-agent cannot ask for it" if silent_subagent else "nobody here can give it"
            )
            return Denial(
                f"{approval.reason} That needs approval, and {nobody}. "
                "Do it another way, or say in your answer what is needed."
            )
        asks = f"{task.assignee} asks for approval. {approval.reason}"
        return Request(
            to=to,
            brief=f"{asks}\n{fenced(approval.preview)}",
            kind="approval",
            spec=spec,
            counted=False,
            nested=False,
            tainted=tainted,
        )


async def decide(
    core: Core,
    task_id: str,
    approve: bool,
    scope: Scope = "once",
    note: str = "",
    by: str = OWNER,
) -> Task:
    """The caller has checked that `by` may decide. The same decision twice is harmless."""
    decision = APPROVED if approve else DECLINED
    if note:
        check_text(note, has_files=True)
        note = core.settings.secrets.redact(note)

    def change(tx: Tx) -> tuple[Task, list[str]]:
        task = _for_person(tx, task_id)
        if (approval := task.spec.approval) is None:
            raise Invalid(f"{task.id} is a question. Answer it with text.")
        keep = approve and scope != "once"
        if keep and not approval.savable:
            raise Invalid("This can only be allowed once. Approve it without a scope.")
        if not _answer(tx, task, f"{decision}\n{note}".strip(), by):
            return task, []
        if RAISE_LIMITS in approval.rules and approve:
            raise_limits(tx, task.root_id)
        elif RAISE_LIMITS in approval.rules:
            cancel(tx, task.root_id, f"{STOPPED} {approval.reason}")
        hosts = [
            rule for rule in approval.rules if _HOST_RULE.fullmatch(rule) and scope == "always"
        ]
        for rule in approval.rules if keep else ():
            for_ever = scope == "always" and rule not in hosts
            _save_rule(tx, task.spec.agent, "" if for_ever else task.root_id, rule)
        return get_task(tx, task_id), hosts if keep else []

    task, hosts = await core.engine.write(change)
    if hosts:
        allowed = ("network", "allow_hosts")
        await edit(core.settings, *(Append(allowed, rule.removeprefix(_HOST)) for rule in hosts))
    return task


async def answer(
    core: Core, task_id: str, text: str, by: str = OWNER, *, tainted: bool = False
) -> Task:
    check_text(text)
    text = core.settings.secrets.redact(text)

    def change(tx: Tx) -> Task:
        task = _for_person(tx, task_id)
        if task.spec.approval:
            raise Invalid(f"{task.id} is an approval. Approve or decline it.")
        _answer(tx, task, text, by, tainted)
        return get_task(tx, task_id)

    return await core.engine.write(change)


async def forget_rule(core: Core, rule_id: str) -> None:
    sql = "DELETE FROM rules WHERE id = ? RETURNING id"
    if not await core.db.write(lambda tx: tx.row(sql, rule_id)):
        raise NotFound(f"There is no saved rule {rule_id}. `coterie rules` lists them.")


def _for_person(tx: Tx, task_id: str) -> Task:
    task = get_task(tx, task_id)
    if not is_person(task.assignee):
        raise Invalid(f"{task.id} asks nothing of a person. `coterie inbox` lists what does.")
    return task


def _answer(tx: Tx, task: Task, text: str, by: str, tainted: bool = False) -> bool:
    """False if it already had this answer."""
    if task.outcome:
        if task.outcome.text == text:
            return False
        was = task.outcome.error or f"It was answered: {task.outcome.text[:200]}"
        raise Conflict(f"{task.id} is no longer open. {was}")
    if task.thread_id:
        key = f"answer/{task.id}"
        post(tx, key, task.thread_id, by, text, kind="answer", task_id=task.id, deliver=False)
    return settle(tx, task.id, Outcome(Ending.ANSWERED, text, tainted=tainted))


def _save_rule(tx: Tx, agent: str, root_id: str, rule: str) -> None:
    tx.execute(
        "INSERT INTO rules (id, agent, root_id, rule, created_at) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        *(derived_id("r", f"{agent}/{root_id}/{rule}"), agent, root_id, rule, tx.now),
    )
