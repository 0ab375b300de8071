"""Approvals and questions on a terminal: how they are put, and what a typed line means."""

from coterie.domain.approvals import Scope
from coterie.domain.terminal import Ask, Link

_SCOPES: dict[str, Scope] = {
    **dict.fromkeys(("y", "yes"), "once"),
    **dict.fromkeys(("r", "request"), "request"),
    **dict.fromkeys(("a", "always"), "always"),
}


def full_text(ask: Ask) -> str:
    options = (f"  {number}. {option}" for number, option in enumerate(ask.options, 1))
    return "\n".join([ask.text, *options])


def choices(ask: Ask) -> str:
    if not ask.approval:
        return "Type a number or your own answer." if ask.options else "Type your answer."
    scopes = "r for this request, a always, " if ask.savable else ""
    return f"Allow? y once, {scopes}n no (or n: REASON)."


async def respond(link: Link, task_id: str, ask: Ask, line: str) -> bool:
    """False if the line is no answer. Only a choice, and nothing more, decides an approval."""
    line = line.strip()
    word, _, reason = line.partition(":")
    if not ask.approval and line:
        numbered = {str(number): option for number, option in enumerate(ask.options, 1)}
        await link.answer(task_id, numbered.get(line, line))
    elif word.strip().lower() in ("n", "no"):
        await link.decide(task_id, False, "once", reason.strip())
    elif (scope := _SCOPES.get(line.lower())) and (ask.savable or scope == "once"):
        await link.decide(task_id, True, scope, "")
    else:
        return False
    return True
