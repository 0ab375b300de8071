"""One agent as a `.coterie-agent.json` file, to move or to share."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from coterie.config.disk import MAX_BYTES
from coterie.config.edit import Change, Create, Remove, Set, Soul, edit
from coterie.config.home import user_home
from coterie.config.live import LiveSettings
from coterie.config.secrets import holds_credential
from coterie.domain.errors import Conflict, Invalid, NotFound
from coterie.domain.names import no_such_agent, suggest
from coterie.domain.nesting import decode_json
from coterie.domain.settings import AgentSettings, Permission

SUFFIX = ".coterie-agent.json"
FORMAT = "coterie-agent"
VERSION = 1

# Listed one by one, so that a new setting stays on its machine until it is judged safe to share.
PORTABLE = (
    "model",
    "fallbacks",
    "description",
    "display_name",
    "instructions",
    "permission",
    "approvals",
    "reviewer_model",
    "toolsets",
    "delegates_to",
    "max_turns",
    "effort",
    "daily_usd",
    "daily_tokens",
)
_STATED = ("model", "permission", "approvals", "toolsets")  # Even at their defaults.
_PERMISSIONS = {
    Permission.READ_ONLY: "reads files and the web, and changes nothing",
    Permission.ASK: "every write, command and network call needs approval",
    Permission.WORKSPACE: "writes in its workspace and runs sandboxed commands without asking",
    Permission.FULL: "runs any command and writes anywhere without asking",
}
_APPROVERS = {
    "human": "a person decides",
    "reviewer": "a model decides, and no person is asked",
    "reviewer_then_human": "a model decides first, then a person",
}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: int
    name: str
    settings: dict[str, Any]
    soul: str = ""


@dataclass(frozen=True)
class Offer:
    """The agent in an export file. Nothing changes until it is passed to `import_agent`."""

    agent: AgentSettings

    def preview(self) -> list[str]:
        """What it asks for, a line each, to show before importing."""
        agent = self.agent
        lines = [
            f"Permission: {agent.permission} ({_PERMISSIONS[agent.permission]})",
            f"Approvals: {agent.approvals} ({_APPROVERS[agent.approvals]})",
            f"Toolsets: {', '.join(agent.toolsets) or 'none'}",
            f"Models: {', '.join(agent.chain)}",
        ]
        if agent.reviewer_model:
            lines.append(f"Reviewer's model: {agent.reviewer_model}")
        if agent.delegates_to:
            names = ", ".join(agent.delegates_to)
            lines.append(f"Delegates to: {names} (under their own permission, even if higher)")
        return lines


def export_agent(settings: LiveSettings, name: str) -> str:
    """The file's text. Its workspace, home chat, memory and providers stay behind."""
    if (agent := settings.config.agents.get(name)) is None:
        raise NotFound(no_such_agent(name, settings.config.agents))
    folders = {
        agent.workspace or "/": "<workspace>",
        str(settings.home.root): "$COTERIE_HOME",
        str(user_home(settings.environ)): "~",
    }
    folders.pop("/", None)

    def portable(text: str) -> str:
        for folder in sorted(folders, key=len, reverse=True):
            text = re.sub(rf"(?<![\w/.]){re.escape(folder)}(?![\w-])", folders[folder], text)
        text = settings.secrets.redact(text)
        if holds_credential(text):
            raise Invalid(f"The text of '{name}' holds a key or a password. Remove it first.")
        return text

    values = {k: portable(v) if type(v) is str else v for k, v in _portable_values(agent).items()}
    file = _File(FORMAT, VERSION, name, values, portable(agent.soul))
    return msgspec.json.format(msgspec.json.encode(file)).decode() + "\n"


def read_export(data: bytes) -> Offer:
    if len(data) > MAX_BYTES:
        raise Invalid(f"An agent's file is at most {MAX_BYTES:,} bytes. Check that this is one.")
    try:
        document = decode_json(data.decode("utf-8-sig"), object)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise Invalid("This is not an exported agent. Make one with `coterie agents export`.")
        if (version := document.get("version")) not in (VERSION, str(VERSION)):
            raise Invalid(
                f"This file has version {version!r}, and this Coterie reads version {VERSION}. "
                "Upgrade Coterie, or export the agent again."
            )
        file = msgspec.convert(document, _File, strict=False)
        for field in file.settings:
            if field not in PORTABLE:
                raise Invalid(f"An export cannot set {field!r}. {suggest(field, PORTABLE)}")
        values = {**file.settings, "name": file.name, "soul": file.soul}
        offer = Offer(msgspec.convert(values, AgentSettings, strict=False))
    except UnicodeDecodeError as error:
        raise Invalid("The agent's file is not UTF-8 text. Save it as UTF-8.") from error
    except msgspec.DecodeError as error:
        raise Invalid(f"The agent's file is damaged ({error}). Export it again.") from error
    # Control characters could redraw the preview on a terminal.
    if not all(line.isprintable() for line in (file.name, *offer.preview())):
        raise Invalid("A name in the agent's file holds control characters. Export it again.")
    return offer


async def import_agent(
    settings: LiveSettings,
    offer: Offer,
    *,
    name: str | None = None,
    model: str | None = None,
    replace: bool = False,
) -> AgentSettings:
    """Add the agent. `model` stands in for all of its routes, which this machine may lack.

    With `replace`, an agent of that name keeps only what an export leaves behind.
    """
    name = name or offer.agent.name
    key = ("agents", name)
    values = _portable_values(offer.agent)
    if model:
        values = {k: v for k, v in values.items() if k not in ("fallbacks", "reviewer_model")}
        values["model"] = model
    changes: list[Change]
    if name not in settings.config.agents:
        changes = [Create(key, values)]
    elif replace:
        changes = [
            Set((*key, f), values[f]) if f in values else Remove((*key, f)) for f in PORTABLE
        ]
    else:
        raise Conflict(f"There is already an agent '{name}'. Give another name, or replace it.")
    await edit(settings, *changes, Soul(name, offer.agent.soul, overwrite=replace))
    return settings.config.agents[name]


def _portable_values(agent: AgentSettings) -> dict[str, Any]:
    defaults = AgentSettings(name="", model="")
    return {
        field: getattr(agent, field)
        for field in PORTABLE
        if field in _STATED or getattr(agent, field) != getattr(defaults, field)
    }
