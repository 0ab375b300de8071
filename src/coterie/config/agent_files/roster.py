"""The sub-agents that one workspace sees."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from coterie.config.agent_files.folder import Finding
from coterie.config.mistakes import Mistake
from coterie.domain.subagents import BUILT_IN, Subagent

LISTING_BYTES = 2200
_SUMMARY_LENGTHS = (400, 200, 120, 80)


class Roster:
    """`folders` come nearest first. Iterating gives the built-in kinds, then the nearest."""

    def __init__(
        self,
        folders: Sequence[Sequence[Finding]] = (),
        hum_model: str | None = None,
        problems: Iterable[str] = (),
    ) -> None:
        self.hum_model = hum_model
        self._problems = list(problems)
        claims: dict[str, Finding] = {}
        for findings in folders:
            claims = self._claims_within(findings) | claims
        keys = [_key(agent.name) for agent in BUILT_IN]
        keys += [_key(f.name) for found in folders for f in found if isinstance(f, Subagent)]
        claims = {_key(agent.name): agent for agent in BUILT_IN} | claims
        self._agents = {k: agent for k in keys if isinstance(agent := claims[k], Subagent)}

    def _claims_within(self, findings: Sequence[Finding]) -> dict[str, Finding]:
        agents: dict[str, Subagent] = {}
        unreadable: dict[str, Finding] = {}
        for found in findings:
            if isinstance(found, Mistake):
                self._problems.append(str(found))
                # It keeps its name, so that a farther agent with more tools does not stand in.
                unreadable[_key(found.file.stem)] = found
            elif (first := agents.setdefault(_key(found.name), found)) is not found:
                self._problems.append(
                    f"{found.source}: Not used: {first.source} is also named '{first.name}'. "
                    "Rename one of them."
                )
        return unreadable | agents

    @property
    def problems(self) -> tuple[str, ...]:
        """One line for each file that is not in use, with the reason."""
        return tuple(self._problems)

    def __iter__(self) -> Iterator[Subagent]:
        return iter(self._agents.values())

    def __len__(self) -> int:
        return len(self._agents)

    def get(self, name: str) -> Subagent | None:
        return self._agents.get(_key(name))

    def listing(self) -> str:
        """A line for each, for the prompt, within LISTING_BYTES however many there are."""
        return self._listing[0]

    @property
    def unlisted(self) -> int:
        """How many did not fit in `listing`, and so need `search`."""
        return self._listing[1]

    @cached_property
    def _listing(self) -> tuple[str, int]:
        for length in _SUMMARY_LENGTHS:
            lines, room = [], LISTING_BYTES
            for agent in self:
                line = summary(agent, length)
                if (room := room - len(line.encode()) - 1) < 0:
                    break
                lines.append(line)
            else:
                return "\n".join(lines), 0
        unlisted = len(self) - len(lines)
        return "\n".join([*lines, f"({unlisted} more: search for them by topic.)"]), unlisted

    def search(self, query: str, limit: int = 10) -> list[Subagent]:
        """The best matches first. Rare words count most, and a name more than a description."""
        scores: dict[str, float] = {}
        for word in list(dict.fromkeys(re.findall(r"[^\W_]+", query.casefold())))[:32]:
            stem = re.sub(r"(?<=\w{4})(ing|ers?|ed|s)$", "", word)
            # Short Latin words are inside too many others; other scripts may have no spaces.
            whole = len(stem) < 4 and stem.isascii()
            needle = f" {stem} " if whole else stem
            hits = {
                key: 3 if needle in name else 1
                for key, name, text in self._texts
                if needle in name or needle in text
            }
            for key, weight in hits.items():
                scores[key] = scores.get(key, 0) + weight * math.log(1 + len(self) / len(hits))
        if _key(query) in self._agents:
            scores[_key(query)] = math.inf
        best = sorted(scores, key=lambda key: (-scores[key], len(key), key))
        return [self._agents[key] for key in best[:limit]]

    @cached_property
    def _texts(self) -> list[tuple[str, str, str]]:
        return [(k, _words(a.name), _words(a.description)) for k, a in self._agents.items()]


def summary(agent: Subagent, length: int = 200) -> str:
    """One line, with the description cut to about `length` characters."""
    text = " ".join(agent.description[: length * 2].replace("\\n", " ").split())
    if len(text) > length:
        text = text[:length].rsplit(" ", 1)[0] + "…"
    return f"- {agent.name}: {text}" if text else f"- {agent.name}"


def _key(name: str) -> str:
    return name.strip().casefold()


def _words(text: str) -> str:
    return " " + re.sub(r"[\W_]+", " ", text.casefold()) + " "
