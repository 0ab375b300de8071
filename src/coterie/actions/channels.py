"""Sending to a chat, and connecting a channel."""

import re
from collections.abc import Mapping

from coterie.actions.intake import check_text
from coterie.config.edit import Change, Create, Remove, Secret, Set, edit
from coterie.config.live import LiveSettings
from coterie.domain.errors import Invalid, NotFound
from coterie.domain.ids import random_id
from coterie.domain.names import no_such_agent, suggest
from coterie.domain.settings import Config
from coterie.domain.tasks import OWNER
from coterie.store.database import Tx
from coterie.threads.messages import post, post_id_for
from coterie.threads.targets import resolve_target, thread_at


def send(tx: Tx, config: Config, target: str, text: str, key: str | None = None) -> str:
    """Queue a message and return its id. It starts no work, and a repeated `key` sends nothing."""
    if not text.strip():
        raise Invalid("The message is empty. Give the text to send.")
    check_text(text)
    thread = thread_at(tx, resolve_target(tx, config, target))
    key = f"send/{thread.id}/{key or random_id('k')}"
    post(tx, key, thread.id, OWNER, text)
    return post_id_for(key)


def secret_fields(settings: LiveSettings, kind: str) -> list[str]:
    """The settings of a type of channel that name a secret, such as `token_env`."""
    kinds = settings.known.channel_types
    if kind not in kinds:
        raise Invalid(f"There is no channel type '{kind}'. {suggest(kind, kinds)}")
    return [field for field in kinds[kind].required if field.endswith("_env")]


async def connect(
    settings: LiveSettings,
    name: str,
    kind: str,
    secrets: Mapping[str, str],
    *,
    agent: str | None = None,
    home: str | None = None,
) -> None:
    """Add a channel, which a running server then starts.

    `secrets` has a value for each of `secret_fields`; they go to `.env`, and the config gets only
    their names. `home` is a conversation in the new channel that becomes the agent's home chat.
    """
    entry: dict[str, object] = {"type": kind}
    changes: list[Change] = []
    for field in secret_fields(settings, kind):
        variable = _free_variable(settings, name, field)
        entry[field] = [variable] if field.endswith("s_env") else variable
        changes.append(Secret(variable, _token(field, secrets.get(field, ""))))
    if agent:
        entry["agent"] = agent
    if home:
        if not agent:
            raise Invalid("A home chat belongs to an agent. Choose one.")
        changes.append(Set(("agents", agent, "home"), f"{name}:{home}"))
    await edit(settings, Create(("channels", name), entry), *changes)


async def replace_secret(settings: LiveSettings, name: str, variable: str, value: str) -> None:
    """Give a channel a new token, such as after it was regenerated."""
    if (channel := settings.config.channels.get(name)) is None:
        raise NotFound(f"There is no channel '{name}'. {suggest(name, settings.config.channels)}")
    if variable not in (channel.token_env, channel.app_token_env, *channel.bot_tokens_env):
        raise Invalid(f"Channel {name} does not read {variable}. Check its entry in config.yaml.")
    await edit(settings, Secret(variable, _token(variable, value)))


async def set_home(settings: LiveSettings, agent: str, home: str | None, report: str) -> None:
    if agent not in settings.config.agents:
        raise NotFound(no_such_agent(agent, settings.config.agents))
    where, what = ("agents", agent, "home"), ("agents", agent, "report_home")
    if home:
        await edit(settings, Set(where, home.strip()), Set(what, report))
    else:
        await edit(settings, Remove(where), Remove(what))


def _token(field: str, value: str) -> str:
    if not re.fullmatch(r"[!-~]+", value := value.strip()):
        what = field.removesuffix("_env").replace("_", " ")
        raise Invalid(f"The {what} is empty or has spaces. Paste it as the platform shows it.")
    return value


def _free_variable(settings: LiveSettings, name: str, field: str) -> str:
    variable = re.sub(r"[^A-Z0-9]", "_", f"{name}_{field.removesuffix('_env')}".upper())
    variable = variable if variable[0].isalpha() else f"CHAT_{variable}"
    while variable in settings.secrets.names() or settings.secrets.get(variable):
        variable += "_2"
    return variable
