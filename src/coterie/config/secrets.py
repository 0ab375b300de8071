"""The environment over `.env`: which variables are secret, and hiding their values."""

import io
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

lazy from dotenv.parser import parse_stream

from coterie.config.mistakes import ConfigError, Mistake
from coterie.domain.settings import REDACTED

VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|PAT)$|(^|_)SECRET(_|$)|PASS(WORD|WD|PHRASE)$", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/]+)@|://\S{0,2000}?[?&]password=([^\s&]+)")
_ISSUED_KEY = re.compile(
    r"(?<![\w/-])(?:(?:sk-|xox[abpr]-|xapp-|gh[pousr]_|github_pat_|gsk_|xai-|tvly-|AIza)"
    r"(?=[\w-]*[0-9A-Z])[\w-]{20,}|\d{8,10}:[\w-]{35})"
)
# Every process needs these, whoever lists them.
_ORDINARY = frozenset(
    {"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "PWD", "SHELL", "TERM", "TMPDIR", "TZ", "USER"}
)
# Stand-ins such as "ollama", "not-needed" or "postgres", which ordinary text is full of.
_PLACEHOLDER = re.compile(r".{0,7}|[a-z_-]{0,11}", re.DOTALL)
_LONG_WORD = re.compile(r"[A-Za-z0-9+]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def is_placeholder(value: str) -> bool:
    return _PLACEHOLDER.fullmatch(value) is not None


def holds_credential(text: str) -> bool:
    """Whether `text` has a key in a vendor's well-known form, or a URL with a password."""
    return _ISSUED_KEY.search(text) is not None or not all(
        is_placeholder(password) for password in _url_passwords(text)
    )


def looks_random(value: str) -> bool:
    """Whether `value` could be a generated secret, unlike a port, a flag, a host or a model id."""
    return any(
        not word.isdigit() and not (word.isalpha() and (word.islower() or word.istitle()))
        for word in _LONG_WORD.findall(value)
    )


def parse_dotenv(text: str, file: Path) -> dict[str, str]:
    """Values are literal: a `$` in a password is not a reference."""
    if not text:
        return {}
    values: dict[str, str] = {}
    mistakes = []
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        if binding.key is not None and binding.value is not None:
            values[binding.key] = binding.value.strip()
        if binding.error or (
            binding.key is not None
            and (binding.value is None or not VARIABLE.fullmatch(binding.key))
        ):
            mistakes.append(Mistake(file, line, "Write this line as NAME=value."))
    if mistakes:
        raise ConfigError(mistakes)
    return values


class SecretStore:
    """Implements `domain.settings.Secrets`. `named` are the variables that the config names."""

    def __init__(
        self,
        environ: Mapping[str, str],
        dotenv: Mapping[str, str],
        named: Collection[str] = (),
        token: str = "",
    ) -> None:
        # An empty variable, as a compose file leaves behind, does not mask `.env`.
        self._values = {**dotenv, **{k: v.strip() for k, v in environ.items() if v.strip()}}
        names = {*named, *dotenv}
        hidden = {token: REDACTED} if token else {}
        for source in (environ, dotenv):
            for name, value in source.items():
                if name in _ORDINARY:
                    continue
                value = value.strip()
                for password in _url_passwords(value):
                    names.add(name)
                    hidden |= _password_forms(password)
                if name in named or is_secret_name(name) or (name in dotenv and _is_key(value)):
                    names.add(name)
                    if not is_placeholder(value) and not _is_path(value):
                        hidden[value] = REDACTED
        self._names = frozenset(names - _ORDINARY)
        # Longest first, so that a secret that contains another leaves no remainder.
        self._hidden = sorted(hidden.items(), key=lambda pair: (-len(pair[0]), pair[0]))

    def get(self, name: str) -> str | None:
        return self._values.get(name) or None

    def names(self) -> frozenset[str]:
        return self._names

    def redact(self, text: str) -> str:
        for secret, replacement in self._hidden:
            text = text.replace(secret, replacement)
        return text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SecretStore) and vars(self) == vars(other)


def _is_path(value: str) -> bool:
    """A variable such as SSH_KEY says where a secret is kept, and is none itself."""
    return os.path.isabs(value) and os.path.exists(value)


def _is_key(value: str) -> bool:
    return _ISSUED_KEY.search(value) is not None or looks_random(value)


def _url_passwords(text: str) -> Iterator[str]:
    return (match[1] or match[2] for match in _URL_PASSWORD.finditer(text))


def _password_forms(password: str) -> dict[str, str]:
    if is_placeholder(password):
        return {form.format(password): form.format(REDACTED) for form in (":{}@", "password={}")}
    return dict.fromkeys((password, unquote(password)), REDACTED)
