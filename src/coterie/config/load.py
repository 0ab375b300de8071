"""The owner's files into checked settings."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from coterie.config.butler import with_butler
from coterie.config.checks import check_config, name_problem
from coterie.config.disk import read_text
from coterie.config.home import expand_user, stored_token
from coterie.config.known import Known
from coterie.config.mistakes import ConfigError, Mistake, Report
from coterie.config.secrets import SecretStore, parse_dotenv
from coterie.config.shape import read_config
from coterie.domain.home import Home
from coterie.domain.projects import BUTLER
from coterie.domain.settings import AgentSettings, Config


@dataclass(frozen=True)
class Loaded:
    config: Config
    secrets: SecretStore
    warnings: tuple[str, ...]


def load(
    home: Home,
    environ: Mapping[str, str],
    known: Known,
    read: Callable[[Path], str | None] = read_text,
) -> Loaded:
    """Raises `ConfigError` with every mistake. An edit is tried out by passing its own `read`."""
    report = Report(home.config)

    def attempt[T](step: Callable[[], T | None], fallback: T) -> T:
        try:
            return step() or fallback
        except ConfigError as error:
            report.mistakes += error.mistakes
            return fallback

    def complete(name: str, agent: AgentSettings) -> AgentSettings:
        soul = "" if name_problem(name) else attempt(lambda: read(home.soul(name)), "")
        workspace = agent.workspace
        if workspace is not None:
            workspace = os.path.normpath(expand_user(workspace, environ))
            if not os.path.isabs(workspace):
                message = "Write a full path, or one that starts with ~/."
                report.check(("agents", name, "workspace"), message)
        return replace(agent, name=name, soul=soul.strip(), workspace=workspace)

    config, variables = read_config(attempt(lambda: read(home.config), ""), report)
    config = replace(config, agents={name: complete(name, a) for name, a in config.agents.items()})
    check_config(config, known, report)
    if config.butler.enabled:
        config = with_butler(config, attempt(lambda: read(home.soul(BUTLER)), ""))
    dotenv: dict[str, str] = attempt(lambda: parse_dotenv(read(home.env) or "", home.env), {})
    secrets = SecretStore(environ, dotenv, variables, attempt(lambda: stored_token(home), ""))
    if report.mistakes:
        raise ConfigError(
            Mistake(found.file, found.line, secrets.redact(found.message), found.key)
            for found in report.mistakes
        )
    return Loaded(config, secrets, tuple(map(str, report.warnings)))
