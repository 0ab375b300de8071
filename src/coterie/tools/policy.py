"""Whether a call may run: the permission modes, protected paths, taint and saved rules.

A rule is an exact string: `read:PATH`, `write:PATH`, `shell:COMMAND` (in the sandbox),
`unsandboxed:COMMAND`, `host:NAME`, `tool:NAME`, or `tool:NAME@HOST`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from coterie.domain.approvals import Approval, Denial
from coterie.domain.settings import Permission
from coterie.domain.tools import Call, Intent, Risk
from coterie.tools.command_patterns import refusal
from coterie.tools.places import places_of
from coterie.tools.sandbox.wrapping import sandbox_problem

_ASKS = "This agent's permission is `ask`."
_TAINTED = "The task has read outside content."


@dataclass(frozen=True, slots=True)
class _Need:
    rule: str
    reason: str
    savable: bool = True  # A saved rule answers it.
    person: bool = False


_Findings = Iterator[_Need | Denial]


def judge(intent: Intent, call: Call) -> Approval | Denial | None:
    """What stands in the way of this call, or None if it may run."""
    if intent.risk is Risk.NONE:
        return None
    mode = call.seat.permission
    if mode is Permission.READ_ONLY and intent.risk.has_effects:
        return Denial("You are read-only. Report what should be done instead of doing it.")
    needs = []
    for check in (_paths, _command, _network):
        for found in check(intent, call, mode):
            if isinstance(found, Denial):
                return found
            saved = found.savable and found.rule in call.standing
            if not saved and found.rule not in call.approved:
                needs.append(found)
    if not needs:
        return None
    return Approval(
        rules=tuple(dict.fromkeys(need.rule for need in needs)),
        reason=" ".join(dict.fromkeys(need.reason for need in needs)),
        preview=intent.preview or intent.command or intent.url or intent.tool,
        person_only=call.tainted or any(need.person for need in needs),
        savable=all(need.savable for need in needs),
    )


def host_allowed(host: str, call: Call) -> bool:
    """Whether the config, a saved rule or an answer to this call lets it reach the host."""
    rule = f"host:{host}"
    listed = call.seat.settings.config.network.allow_hosts
    return rule in call.approved or rule in call.standing or _listed(host, listed)


def _listed(host: str, entries: Iterable[str]) -> bool:
    return any(fnmatchcase(host, entry.lower().removesuffix(".")) for entry in entries)


def _paths(intent: Intent, call: Call, mode: Permission) -> _Findings:
    for path in intent.paths:
        places = places_of(call.seat)
        outside = f"{path} is outside the workspace, or holds credentials."
        if places.hidden(path):
            yield Denial(f"{path} is private to Coterie or to another agent. No tool can reach it.")
        elif intent.risk is not Risk.WRITE:
            if mode is Permission.FULL or places.readable(path):
                continue
            if mode is Permission.READ_ONLY:
                yield Denial(f"{outside} Work within {call.seat.workspace}.")
            else:
                yield _Need(f"read:{path}", outside)
        elif places.protected(path):
            reason = f"{path} controls Coterie, its agents or git, so only a person may change it."
            yield _Need(f"write:{path}", reason, savable=False, person=True)
        elif places.inside(path):
            if mode is Permission.ASK:
                yield _Need(f"write:{path}", _ASKS)
        elif call.tainted:
            yield _Need(f"write:{path}", f"{outside} {_TAINTED}", savable=False)
        elif mode is not Permission.FULL:
            yield _Need(f"write:{path}", outside)


def _command(intent: Intent, call: Call, mode: Permission) -> _Findings:
    if intent.risk is not Risk.COMMAND:
        return
    command = intent.command or intent.preview
    subagent = call.seat.task.spec.subagent
    if subagent and (reason := refusal(subagent, command)):
        yield Denial(reason)
    elif not intent.unsandboxed:
        if mode is Permission.ASK:
            yield _Need(f"shell:{command}", _ASKS, savable=not call.tainted)
    else:
        rule, problem = f"unsandboxed:{command}", sandbox_problem()
        reason = f"The command would run outside the sandbox. {problem or ''}".strip()
        if call.tainted:
            yield _Need(rule, f"{reason} {_TAINTED}", savable=False)
        elif mode is not Permission.FULL:
            yield _Need(rule, reason)
        elif not problem:
            # Under `full`, the sandbox withholds little but Coterie's secrets and protected files.
            yield _Need(rule, f"{reason} There it could change protected files.", person=True)


def _network(intent: Intent, call: Call, mode: Permission) -> _Findings:
    if intent.risk not in (Risk.WEB, Risk.EXTERNAL):
        return
    try:
        host = (urlsplit(intent.url or "").hostname or "").removesuffix(".")
    except ValueError as error:
        yield Denial(f"That is not a valid URL: {error}.")
        return
    if intent.risk is Risk.EXTERNAL:
        if mode is not Permission.FULL:
            rule = f"tool:{intent.tool}@{host}" if host else f"tool:{intent.tool}"
            yield _Need(rule, f"{intent.tool} may change something in another system.")
            return
    elif not host and mode is Permission.ASK:
        yield _Need(f"tool:{intent.tool}", _ASKS)
    if not intent.url or not host or host_allowed(host, call):
        return
    if call.tainted and not call.supplied(intent.url):
        reason = f"{_TAINTED} The agent wrote this URL itself, so it could carry data to {host}."
        yield _Need(f"host:{host}", reason)
    elif mode is Permission.ASK:
        yield _Need(f"host:{host}", _ASKS)
