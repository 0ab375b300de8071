"""A sub-agent's `shell(PATTERN)` entries, applied to a command line."""

import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase

from coterie.domain.subagents import Subagent

# Only what the shell reads literally. Anything else, such as `$`, a backtick, a bracket, a
# comment or a redirection, could run or write something that no pattern has seen.
_TOKEN = re.compile(
    r"""(?P<harmless>(?<!\S)2>(?:&1|/dev/null)(?![^ \t\n;&|]))
      | (?P<separator>&&|\|\||[;|\n])
      | (?P<text>'[^']*' | "(?:[^"\\$`]|\\[^\n])*" | \\[^\n] | [^'"\\$`<>(){}&;|\n\#])""",
    re.VERBOSE,
)
_MAX_WORDS = 2_000


def refusal(subagent: Subagent, command: str) -> str | None:
    """Why this sub-agent may not run the command, if it may not."""
    tools = subagent.tools
    free = tools is None or any(fnmatchcase("shell", entry) for entry in tools)
    allowed = ["*"] if free else _patterns(tools or ())
    banned = _patterns(subagent.disallowed)
    if "*" in allowed and not banned:
        return None
    commands = _simple_commands(command)
    if commands is None or sum(map(len, commands)) > _MAX_WORDS:
        return (
            "Your commands are limited by pattern, so they must be short and plain: "
            "no variables, substitution, redirection, comments, braces or background jobs."
        )
    for words in commands:
        if not _matches(words, allowed):
            return f"You may not run `{shlex.join(words)}`. You may run: {', '.join(allowed)}."
        if banned and _mentions(words, banned):
            return f"You may not run commands that match: {', '.join(banned)}."
    return None


def _patterns(entries: Iterable[str]) -> list[str]:
    return [entry[6:-1] for entry in entries if entry.startswith("shell(") and entry.endswith(")")]


def _simple_commands(command: str) -> list[list[str]] | None:
    parts: list[list[str]] = [[]]
    position = 0
    while position < len(command):
        token = _TOKEN.match(command, position)
        if not token:
            return None
        if token.lastgroup == "separator":
            parts.append([])
        elif token.lastgroup == "text":
            parts[-1].append(token[0])
        position = token.end()
    return [words for part in parts if (words := shlex.split("".join(part)))]


def _matches(words: list[str], patterns: list[str]) -> bool:
    line = " ".join(words)
    return any(
        fnmatchcase(line, pattern) or line == pattern.removesuffix(" *") for pattern in patterns
    )


def _mentions(words: list[str], patterns: list[str]) -> bool:
    """Also find a banned command behind `env`, `xargs`, `sh -c` or a full path."""
    words = re.sub(r"""['"\\]""", "", re.sub(r"[;&|()`]", " ", " ".join(words))).split()
    return len(words) > _MAX_WORDS or any(
        _matches([name, *words[index + 1 :]], patterns)
        for index, word in enumerate(words)
        for name in {word, word.rpartition("/")[2]}
    )
