"""The sub-agents that one workspace sees."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from coterie.config.agent_files.folder import Finding
from coterie.config.mistakes import Mistake
from coterie.domain.listings import best_matches, fitting_lines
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
        lines = fitting_lines(
            lambda length: (summary(agent, length) for agent in self),
            _SUMMARY_LENGTHS,
            len(self),
            LISTING_BYTES,
        )
        if unlisted := len(self) - len(lines):
            lines.append(f"({unlisted} more: search for them by topic.)")
        return "\n".join(lines), unlisted

    def search(self, query: str, limit: int = 10) -> list[Subagent]:
        descriptions = {agent.name: agent.description for agent in self}
        return [self._agents[_key(name)] for name in best_matches(query, descriptions, limit)]


def summary(agent: Subagent, length: int = 200) -> str:
    """One line, with the description cut to about `length` characters."""
    text = " ".join(agent.description[: length * 2].replace("\\n", " ").split())
    if len(text) > length:
        text = text[:length].rsplit(" ", 1)[0] + "…"
    return f"- {agent.name}: {text}" if text else f"- {agent.name}"


def _key(name: str) -> str:
    return name.strip().casefold()
