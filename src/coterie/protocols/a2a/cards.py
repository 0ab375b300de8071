"""Agent cards: one for the team, and one for each agent."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from urllib.parse import quote

from a2a import types as a2a

from coterie.actions.assignments import teammate
from coterie.domain.callers import Caller
from coterie.domain.errors import Forbidden, Invalid
from coterie.domain.names import suggest
from coterie.domain.settings import AgentSettings, Config
from coterie.protocols.a2a.parts import BINDINGS, EXTENSION, HOPS_KEY, JSON, MEDIA_TYPES, STEER_KEY


@dataclass(frozen=True, slots=True)
class Door:
    """The address that a caller came to, and the agents that it can reach there."""

    caller: Caller
    url: str
    agents: dict[str, AgentSettings]
    only: str | None  # The agent whose own address it is.

    def choose(self, name: str | None) -> str:
        if name is None and self.agents:
            return next(iter(self.agents))
        if name is None or name not in self.agents:
            wanted = (name or "")[:100]
            raise Invalid(f"No agent '{wanted}' can be used here. {suggest(wanted, self.agents)}")
        return name


def door_for(config: Config, caller: Caller, origin: str, name: str | None) -> Door:
    usable = {each: agent for each, agent in config.team.items() if caller.may_use(each)}
    if name is None:
        return Door(caller, f"{origin}/a2a", usable, None)
    agent = teammate(config, name[:100])
    if agent.name not in usable:
        raise Forbidden(f"This token may not use '{agent.name}'. {suggest(name, usable)}")
    return Door(caller, f"{origin}/a2a/{quote(agent.name)}", {agent.name: agent}, agent.name)


def card_for(door: Door) -> a2a.AgentCard:
    skills = [
        a2a.AgentSkill(
            id=agent.name,
            name=agent.display_name or agent.name,
            description=agent.description or f"The agent {agent.name}.",
            tags=["agent"],
        )
        for agent in door.agents.values()
    ]
    team = "A team of agents. To choose one, set a message's metadata.agent to a skill's id."
    extension = a2a.AgentExtension(
        uri=EXTENSION,
        description=(
            f"A repeated messageId starts nothing. metadata['{HOPS_KEY}'] counts hops. "
            f"With metadata['{STEER_KEY}'], a message to a task steers it and answers no question."
        ),
    )
    bearer = a2a.HTTPAuthSecurityScheme(scheme="bearer", description="From `coterie tokens`.")
    return a2a.AgentCard(
        name=skills[0].name if door.only else "Coterie",
        description=skills[0].description if door.only else team,
        version=_version(),
        supported_interfaces=[
            a2a.AgentInterface(url=door.url, protocol_binding=binding, protocol_version=protocol)
            for protocol in ("1.0", "0.3")
            for binding in BINDINGS
        ],
        capabilities=a2a.AgentCapabilities(
            streaming=True,
            push_notifications=True,
            extended_agent_card=True,
            extensions=[extension],
        ),
        security_schemes={"token": a2a.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[a2a.SecurityRequirement(schemes={"token": a2a.StringList()})],
        default_input_modes=MEDIA_TYPES,
        default_output_modes=["text/plain", JSON],
        skills=skills,
    )


@cache
def _version() -> str:
    return version("coterie")
