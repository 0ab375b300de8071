"""The agent files under one folder, and a cheap way to tell that they are unchanged."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from coterie.config.agent_files.definitions import parse
from coterie.config.agent_files.inotify import Tripwire, set_tripwire
from coterie.config.disk import Stamp, read_text, stamp
from coterie.config.mistakes import ConfigError, Mistake
from coterie.domain.errors import Invalid
from coterie.domain.subagents import Subagent

MAX_DEPTH = 12
MAX_ENTRIES = 50_000
FEW_PATHS = 16  # Up to here, looking at each is as cheap as a tripwire.
RESCAN_SECONDS = 30  # A tripwire misses edits that another machine makes to a mounted folder.

# File times move in ticks: a second write within one would leave the stamp as it was.
_TICK_NS = 20_000_000
_UNSETTLED: Stamp = (0, 0, 0, 0)
# ~/.coterie/agents/ also holds the configured agents' own folders, which those agents write to.
_AGENTS_OWN = frozenset({"SOUL.md", "sandbox", "skills", "workspace"})

Finding = Subagent | Mistake


@dataclass(frozen=True, eq=False)
class Scan:
    findings: dict[str, Finding]  # By path, shallowest first.
    stamps: dict[str, Stamp]
    root: str
    at: float
    tripwire: Tripwire | None

    def is_current(self) -> bool:
        if self.tripwire is None:
            return _unchanged(self.stamps)
        # The stamp tells if a folder above the root has moved.
        return not self.tripwire.tripped() and stamp(self.root) == self.stamps[self.root]

    def is_due(self, now: float) -> bool:
        return self.tripwire is not None and abs(now - self.at) >= RESCAN_SECONDS


def scan(root: str, now: float, previous: Scan | None) -> Scan:
    """Read what changed since `previous`. With no change, `findings` is the same object."""
    findings: dict[str, Finding] = {}
    stamps: dict[str, Stamp] = {}
    watched: list[str] = []
    for entry in _walk(root, stamps, watched, findings):
        path = entry.path
        stamps[path] = _settled_stamp(path)
        if entry.is_symlink() and stamps[path]:
            watched.append(path)
        if previous and _UNSETTLED != stamps[path] == previous.stamps.get(path, _UNSETTLED):
            finding = previous.findings.get(path)
        else:
            finding = _read(Path(path))
        if finding is not None:
            findings[path] = finding
    if previous and list(findings.items()) == list(previous.findings.items()):
        findings = previous.findings
    tripwire = None
    if len(stamps) > FEW_PATHS and _UNSETTLED not in stamps.values():
        tripwire = set_tripwire(watched)
        if not _unchanged(stamps):  # An edit came before the wire was in place.
            tripwire = None
    if previous and previous.tripwire:
        previous.tripwire.close()
    return Scan(findings, stamps, root, now, tripwire)


def _walk(
    root: str, stamps: dict[str, Stamp], watched: list[str], findings: dict[str, Finding]
) -> Iterator[os.DirEntry[str]]:
    queue = [(root, 0)]
    visited = set()
    budget = MAX_ENTRIES
    for folder, depth in queue:
        if (real := os.path.realpath(folder)) in visited:
            continue
        visited.add(real)
        stamps[folder] = _settled_stamp(folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            findings[folder] = Mistake(Path(folder), None, f"Cannot be read: {error.strerror}.")
            continue
        own = depth == 1 and root.endswith("/.coterie/agents")
        if own and any(entry.name in _AGENTS_OWN for entry in entries):
            del stamps[folder]
            continue
        watched.append(folder)
        budget -= len(entries)
        if budget < 0 or depth > MAX_DEPTH:
            message = f"Not read: past {MAX_ENTRIES:,} files or {MAX_DEPTH} levels. Move some out."
            findings[folder] = Mistake(Path(folder), None, message)
            if budget < 0:
                return
            continue
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "node_modules":
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                queue.append((entry.path, depth + 1))
            elif entry.name.lower().endswith((".md", ".markdown", ".toml")):
                yield entry


def _read(path: Path) -> Finding | None:
    try:
        if not str(path).isprintable():
            raise Invalid("Its name is not printable text. Rename it.")
        if (text := read_text(path)) is None:
            raise Invalid("It links to a file that does not exist.")
        return parse(text, path)
    except ConfigError as error:
        return error.mistakes[0]
    except Invalid as error:
        return Mistake(Path(str(path).encode(errors="replace").decode()), None, str(error))


def _settled_stamp(path: str) -> Stamp:
    found = stamp(path)
    return _UNSETTLED if found and abs(time.time_ns() - found[3]) < _TICK_NS else found


def _unchanged(stamps: dict[str, Stamp]) -> bool:
    return all(stamp(path) == known for path, known in stamps.items())
