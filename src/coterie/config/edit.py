"""Changes to the owner's files: checked before anything is written, and in force at once."""

import asyncio
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

lazy from dotenv.parser import parse_stream

from coterie.config import splice
from coterie.config.checks import agent_name_problem
from coterie.config.disk import MAX_BYTES, read_text, write_text
from coterie.config.home import locked
from coterie.config.live import LiveSettings
from coterie.config.load import Loaded, load
from coterie.config.mistakes import ConfigError, Mistake
from coterie.config.secrets import VARIABLE
from coterie.domain.errors import Conflict, Invalid, NotFound, Unavailable


@dataclass(frozen=True)
class Set:
    key: Sequence[str]
    value: Any


@dataclass(frozen=True)
class Create:
    """Like `Set`, but a `Conflict` if the key is taken."""

    key: Sequence[str]
    value: Any


@dataclass(frozen=True)
class Remove:
    key: Sequence[str]


@dataclass(frozen=True)
class Append:
    """Add to a list, unless it is there. An unwritten list starts from its default."""

    key: Sequence[str]
    item: str


@dataclass(frozen=True, repr=False)
class Secret:
    """Set a variable in `.env`; None removes it."""

    name: str
    value: str | None


@dataclass(frozen=True)
class Soul:
    agent: str
    text: str
    overwrite: bool = True


@dataclass(frozen=True)
class FirstTeam:
    """An `agents:` section, as text with its comments; a `Conflict` if there are agents."""

    text: str


Change = Set | Create | Remove | Append | Secret | Soul | FirstTeam


async def edit(settings: LiveSettings, *changes: Change) -> None:
    """Make the changes together. If the result is not a valid config, nothing is written."""
    await asyncio.to_thread(_write, settings, changes)
    await settings.refresh()


def _write(settings: LiveSettings, changes: Sequence[Change]) -> None:
    home = settings.home
    try:
        with locked(home):
            draft = _Draft(settings)
            for change in changes:
                draft.apply(change)
            if any(len(text.encode()) > MAX_BYTES for text in draft.files.values()):
                raise Invalid(f"A file would grow past {MAX_BYTES:,} bytes. Shorten the text.")
            agents = draft.load().config.agents
            for change in changes:
                if isinstance(change, Soul) and change.agent not in agents:
                    raise NotFound(f"There is no agent '{change.agent}'. Add it first.")
            # The config last: a crash part-way leaves nothing that refers to what is missing.
            for path in sorted(draft.files, key=lambda path: path == home.config):
                if draft.files[path] != (read_text(path) or ""):
                    write_text(path, draft.files[path])
    except UnicodeEncodeError as error:
        raise Invalid("The text is not valid Unicode. Nothing was changed.") from error
    except OSError as error:
        raise Unavailable(
            f"Cannot write to {error.filename or home.root}: {error.strerror}. "
            "Check the folder's permissions and free space."
        ) from error


class _Draft:
    def __init__(self, settings: LiveSettings) -> None:
        self.settings = settings
        self.home = settings.home
        self.files: dict[Path, str] = {}

    def read(self, path: Path) -> str:
        return self.files[path] if path in self.files else read_text(path) or ""

    def load(self) -> Loaded:
        try:
            return load(self.home, self.settings.environ, self.settings.known, self.read)
        except ConfigError as error:
            # The draft's lines are never written, so only a mistake that is on disk has a place.
            saved = {(old.file, old.key, old.message): old for old in self._saved_mistakes()}
            raise ConfigError(
                saved.get((new.file, new.key, new.message), replace(new, saved=False))
                for new in error.mistakes
            ) from None

    def _saved_mistakes(self) -> Sequence[Mistake]:
        try:
            load(self.home, self.settings.environ, self.settings.known)
        except ConfigError as error:
            return error.mistakes
        return ()

    def apply(self, change: Change) -> None:
        if isinstance(change, Secret):
            self.files[self.home.env] = self._with_secret(change)
        elif isinstance(change, Soul):
            if problem := agent_name_problem(change.agent):
                raise Invalid(problem)
            path, text = self.home.soul(change.agent), change.text.strip()
            if not change.overwrite and self.read(path).strip() not in ("", text):
                raise Conflict(f"{path} holds another text. Move it, or choose another name.")
            self.files[path] = text and text + "\n"
        else:
            self.files[self.home.config] = self._with_setting(change)

    def _with_setting(self, change: Set | Create | Remove | Append | FirstTeam) -> str:
        text = self.read(self.home.config)
        match change:
            case FirstTeam():
                if splice.get(text, ["agents"]):
                    raise Conflict(f"{self.home.config} already has a team. Edit it instead.")
                rest = splice.remove(text, ["agents"]).rstrip()
                return f"{rest}\n\n{change.text}".lstrip("\n")
            case Create(key) if splice.get(text, key) is not None:
                raise Conflict(f"{'.'.join(key)} already exists. Choose another name.")
            case Set(key, value) | Create(key, value):
                return splice.put(text, key, value)
            case Remove(key):
                return splice.remove(text, key)
            case Append(key, item):
                written = splice.get(text, key)
                if isinstance(written, list):
                    return text if item in written else splice.append(text, key, item)
                current = self._effective_list(key)
                return text if item in current else splice.put(text, key, [*current, item])

    def _effective_list(self, key: Sequence[str]) -> Sequence[str]:
        value: Any = self.load().config
        for name in key:
            value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
        if not isinstance(value, tuple):
            raise Invalid(f"{'.'.join(key)} is not a list yet. Set it instead.")
        return value

    def _with_secret(self, secret: Secret) -> str:
        name, value = secret.name, secret.value and secret.value.strip()
        if not VARIABLE.fullmatch(name):
            raise Invalid("A variable's name has letters, digits and '_', such as MY_KEY.")
        if value is not None and not (value and value.isprintable()):
            raise Invalid(f"{name} must be one line of text. Paste it again.")
        if value and self.settings.environ.get(name, "").strip() not in ("", value):
            raise Conflict(
                f"{name} is set in Coterie's environment, which wins over .env. Change it there."
            )
        quoted = value and value.replace("\\", "\\\\").replace("'", "\\'")
        line = f"{name}='{quoted}'\n" if quoted else ""
        kept = []
        for binding in parse_stream(io.StringIO(self.read(self.home.env))):
            source = binding.original.string
            if binding.key == name:
                source, line = source[: len(source) - len(source.lstrip())] + line, ""
            kept.append(source)
        text = "".join(kept)
        return text + ("\n" if line and text and not text.endswith("\n") else "") + line
