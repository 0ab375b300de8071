"""Model routes: `provider/model`, `claude-code[/MODEL]`, `codex[/MODEL]` and `acp/NAME`."""

from coterie.config.known import Known
from coterie.domain.names import suggest
from coterie.domain.settings import Config

CODING_AGENTS = ("claude-code", "codex", "acp")
DEMO = "demo"


def is_coding_agent(route: str) -> bool:
    return route.partition("/")[0] in CODING_AGENTS


def route_problem(route: str, config: Config, known: Known) -> str | None:
    """Why `route` names nothing that can run, if it does not."""
    provider, slash, model = route.partition("/")
    if provider == "acp":
        if model in config.acp_agents:
            return None
        return f"'{model}' is not under acp_agents. {suggest(model, config.acp_agents)}"
    if route in CODING_AGENTS:
        return None
    if not slash or not model or model != model.strip():
        return f"'{route}' is not a route. Write PROVIDER/MODEL, claude-code, codex or acp/NAME."
    providers = [*config.providers, *known.providers, *CODING_AGENTS]
    if provider not in (*providers, DEMO):
        return f"Unknown provider '{provider}'. {suggest(provider, providers)}"
    return None
