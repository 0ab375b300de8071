"""Making, editing and archiving agents. Each change is written to the config."""

from collections.abc import Mapping
from typing import Any

from coterie.actions.core import Core
from coterie.actions.projects import stop_with_notice
from coterie.config import agent_export
from coterie.config.checks import agent_name_problem
from coterie.config.edit import Change, Create, Remove, Set, Soul, edit
from coterie.domain.errors import Conflict, Invalid, NotFound
from coterie.domain.names import no_such_agent, suggest
from coterie.domain.projects import BUTLER
from coterie.domain.settings import AgentSettings, ButlerSettings, Config
from coterie.store.database import Tx
from coterie.tasks.rows import select_tasks

EDITABLE = tuple(f for f in AgentSettings.__struct_fields__ if f not in ("name", "archived"))


def configured_agent(config: Config, name: str) -> AgentSettings:
    """In any letter case, archived or not."""
    for agent in config.agents.values():
        if agent.name.casefold() == name.casefold():
            return agent
    raise NotFound(no_such_agent(name, config.agents))


async def create_agent(core: Core, name: str, fields: Mapping[str, Any]) -> AgentSettings:
    """`fields` are those of `EDITABLE`. Without a `model`, it gets the default agent's."""
    if problem := agent_name_problem(name):
        raise Invalid(problem)
    _check_fields(fields, EDITABLE)
    default = next(iter(core.config.team.values()), None)
    values = {"model": default.model} if default else {}
    values |= {field: value for field, value in fields.items() if value not in (None, "")}
    soul = [Soul(name, values.pop("soul"), overwrite=False)] if "soul" in values else []
    await edit(core.settings, Create(("agents", name), values), *soul)
    return core.config.agents[name]


async def update_agent(core: Core, name: str, fields: Mapping[str, Any]) -> AgentSettings:
    """Change the given fields; None puts one back to its default. `soul` is its SOUL.md."""
    agent = _editable(core.config, name)
    if _is_butler(core.config, agent.name):
        await update_butler(core, fields)
        return core.config.agents.get(BUTLER, agent)
    _check_fields(fields, EDITABLE)
    await edit(core.settings, *_changes(agent.name, ("agents", agent.name), fields))
    return core.config.agents[agent.name]


async def update_butler(core: Core, fields: Mapping[str, Any]) -> ButlerSettings:
    """Turn it on or off with `enabled`, or rename it with `display_name`."""
    _check_fields(fields, (*ButlerSettings.__struct_fields__, "soul"))
    was_on = core.config.butler.enabled
    await edit(core.settings, *_changes(BUTLER, ("butler",), fields))
    if was_on and not core.config.butler.enabled:
        await _stop_work(core, BUTLER, "the Butler was turned off.")
    return core.config.butler


async def archive_agent(core: Core, name: str, archived: bool = True) -> AgentSettings:
    """Archiving stops its work. Its files, sessions and messages stay."""
    agent = configured_agent(core.config, name)
    if _is_butler(core.config, agent.name):
        raise Conflict("The Butler is built in. Turn it off instead.")
    key = ("agents", agent.name, "archived")
    if not archived:
        await edit(core.settings, Remove(key))
        return core.config.agents[agent.name]
    if [each for each in core.config.team if not _is_butler(core.config, each)] == [agent.name]:
        raise Conflict(f"'{agent.name}' is the only agent. Add another before you archive it.")
    await edit(core.settings, Set(key, True))
    await _stop_work(core, agent.name, f"{agent.name} was archived.")
    return core.config.agents[agent.name]


async def import_agent(
    core: Core,
    offer: agent_export.Offer,
    *,
    name: str | None = None,
    model: str | None = None,
    replace: bool = False,
) -> AgentSettings:
    """Show `offer.preview()` to the person first."""
    if replace and (name or offer.agent.name) in core.config.agents:
        _editable(core.config, name or offer.agent.name)
    return await agent_export.import_agent(
        core.settings, offer, name=name, model=model, replace=replace
    )


def _is_butler(config: Config, name: str) -> bool:
    return config.butler.enabled and name == BUTLER


def _editable(config: Config, name: str) -> AgentSettings:
    agent = configured_agent(config, name)
    if agent.archived:
        raise Conflict(f"'{agent.name}' is archived, so it is read-only. Restore it first.")
    return agent


def _check_fields(fields: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for field in fields:
        if field not in known:
            raise Invalid(f"'{field}' cannot be set here. {suggest(field, known)}")
    if not isinstance(fields.get("soul"), str | None):
        raise Invalid("`soul` is the text of SOUL.md. Give it as a string.")


def _changes(agent: str, key: tuple[str, ...], fields: Mapping[str, Any]) -> list[Change]:
    changes: list[Change] = []
    for field, value in fields.items():
        if field == "soul":
            changes.append(Soul(agent, value or ""))
        elif value in (None, ""):
            changes.append(Remove((*key, field)))
        else:
            changes.append(Set((*key, field), value))
    return changes


async def _stop_work(core: Core, agent: str, cause: str) -> None:
    def change(tx: Tx) -> None:
        tasks = select_tasks(tx, "settled_at IS NULL AND agent = ? ORDER BY seq", agent)
        stop_with_notice(tx, tasks, cause)

    await core.engine.write(change)
