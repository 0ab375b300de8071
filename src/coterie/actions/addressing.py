"""Who a message in a project thread goes to."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from msgspec import Struct

from coterie.domain.names import no_such_agent
from coterie.domain.projects import BUTLER, Project, Role, role_of
from coterie.domain.settings import Config
from coterie.threads.mentions import Mention, find_mentions, has_sign
from coterie.threads.projects import fold


class Addressed(Struct, frozen=True):
    roles: list[Role]
    notice: str | None = None  # Who was not reached, and why.


def names_of(config: Config) -> dict[str, tuple[str, ...]]:
    """What agents go by. A name wins over a display name, and an active agent over an archived."""
    names: dict[str, tuple[str, ...]] = {}
    for agents in (config.agents, config.team):
        shown: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
        for agent in agents.values():
            if display_name := agent.display_name.strip():
                shown[fold(display_name)] += (agent.name,)
        names |= shown
    return names | {fold(name): (name,) for name in config.agents}


async def mentions_in(config: Config, text: str) -> list[Mention]:
    if not has_sign(text):
        return []
    return await asyncio.to_thread(find_mentions, text, names_of(config))


def address(
    config: Config,
    project: Project,
    present: Sequence[Role],
    mentions: Sequence[Mention],
    new_task: bool = False,
) -> Addressed:
    """`present` has the thread's roles, the latest first. `new_task` starts another role."""
    if not mentions:
        found = _by_default(config, project, present)
        roles = [_next_role(role.agent, present) if new_task else role for role in found.roles]
        return Addressed(roles, found.notice)
    roles, problems = [], []
    for mention in mentions:
        if problem := why_unreachable(config, mention):
            problems.append(problem)
        elif new_task and not mention.role:
            roles.append(_next_role(mention.agents[0], present))
        else:
            roles.append(role_of(mention.agents[0], mention.role))
    if not roles:
        problems.insert(0, "Nobody acts on this message.")
    return Addressed(list(dict.fromkeys(roles)), " ".join(dict.fromkeys(problems)) or None)


def why_unreachable(config: Config, mention: Mention) -> str | None:
    match mention.agents:
        case () if mention.name in (BUTLER, fold(config.butler.display_name)):
            return "The Butler is off. Turn it on with `butler: {enabled: true}` in config.yaml."
        case ():
            return no_such_agent(mention.name, config.team)
        case (name,):
            archived = name not in config.team
            return f"'{name}' is archived. Restore it to give it work." if archived else None
        case names:
            return f"'{mention.name}' could be {' or '.join(names)}. Use one of those names."


def _by_default(config: Config, project: Project, present: Sequence[Role]) -> Addressed:
    active = [role for role in present if role.agent in config.team]
    agents = {role.agent for role in active}
    if not project.default_delivery:
        why = "default delivery is off"
    elif len(agents) == 1:
        return Addressed(active[:1])
    elif config.butler.enabled and BUTLER in config.team:
        return Addressed([role_of(BUTLER)])
    else:
        why = f"this thread has {'several agents' if agents else 'no agent'} and the Butler is off"
    example = active[0].agent if active else next(iter(config.team), "name")
    return Addressed([], f"Nobody acts on this message: {why}. Mention one, such as @{example}.")


def _next_role(agent: str, present: Sequence[Role]) -> Role:
    if role_of(agent) not in present:
        return role_of(agent)
    numbered = (role_of(agent, f"task-{number}") for number in count(2))
    return next(role for role in numbered if role not in present)
