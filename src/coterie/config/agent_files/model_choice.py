"""Which model a built-in or file-defined sub-agent runs on."""

from dataclasses import dataclass

from coterie.domain.settings import Config
from coterie.domain.subagents import Subagent


@dataclass(frozen=True)
class ModelChoice:
    route: str | None  # None is the caller's model.
    unresolved: tuple[str, ...] = ()  # A sentence for each model that was asked for in vain.


def choose_model(subagent: Subagent, config: Config, hum_model: str | None) -> ModelChoice:
    """The file's `model` if mapped, else `subagents.model`, else Humboldt's, else the caller's."""
    mapped = {alias.casefold(): route for alias, route in config.subagents.models.items()}
    unresolved = []
    if subagent.model:
        if route := mapped.get(subagent.model.casefold()):
            return ModelChoice(route)
        if subagent.model.casefold() != "inherit":
            unresolved.append(
                f"model '{subagent.model}' is not used. Map it under subagents.models to use it."
            )
    route = config.subagents.model
    if route is None and hum_model:
        route = mapped.get(hum_model.casefold()) or _configured(hum_model, config)
        if route is None:
            unresolved.append(
                f"[model] agents = '{hum_model}' in .hum/config.toml matches no model in the "
                "config, so the caller's is used. Map it under subagents.models."
            )
    return ModelChoice(route, tuple(unresolved))


def _configured(model: str, config: Config) -> str | None:
    """The first route in the config to a model of that id; a gateway's `vendor/id` comes last."""
    routes = [
        *(route for agent in config.agents.values() for route in agent.chain),
        *(agent.reviewer_model for agent in config.agents.values() if agent.reviewer_model),
        *config.subagents.models.values(),
        *(f"{name}/{id_}" for name, entry in config.providers.items() for id_ in entry.models),
    ]
    exact = (route for route in routes if model in (route, route.partition("/")[2]))
    return next(exact, None) or next((r for r in routes if r.endswith(f"/{model}")), None)
