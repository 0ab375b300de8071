"""The Butler: a built-in agent that takes the messages which mention nobody."""

from msgspec.structs import replace

from coterie.domain.projects import BUTLER
from coterie.domain.settings import DEFAULT_TOOLSETS, AgentSettings, Config

_INSTRUCTIONS = (
    "You take the messages that mention nobody. Answer small things yourself. For the rest, see "
    "`team` and `handoff` to the right teammates, then give one short report."
)


def with_butler(config: Config, soul: str) -> Config:
    """It comes last, so that it is never the default, and may do no more than the default."""
    butler, default = config.butler, next(iter(config.team.values()), None)
    if default is None:
        return config
    shared = [name for name in default.toolsets if name in DEFAULT_TOOLSETS]
    agent = AgentSettings(
        name=BUTLER,
        display_name=butler.display_name,
        description="Answers, or hands work to the right teammate.",
        instructions=f"{_INSTRUCTIONS}\n\n{butler.instructions}".strip(),
        soul=soul.strip(),
        model=default.model,
        fallbacks=default.fallbacks,
        permission=default.permission,
        approvals=default.approvals,
        reviewer_model=default.reviewer_model,
        toolsets=tuple(dict.fromkeys((*shared, "delegate"))),
        max_turns=default.max_turns,
        daily_usd=default.daily_usd,
        daily_tokens=default.daily_tokens,
    )
    return replace(config, agents={**config.agents, BUTLER: agent})
