"""The script: a lead splits a folder into five parts, and a sub-agent reads files from each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonpath
from pathlib import PurePosixPath

from coterie.app.demo.turn import Called, Move, Turn
from coterie.domain.text import shortened

LABEL = "*Scripted demo: no model is thinking here. The sub-agents and what they read are real.*"
ERRAND = "Survey "

_SCOUTS = 5
_FILES_EACH = 3
_FOLDERS = 20
_READABLE = re.compile(
    r"(?!\.)(?!.*/\.).*(\.(md|rst|txt|py|[cm]?[jt]sx?|go|rs|java|kt|swift|rb|php|[ch](pp)?|cc|cs|sh"
    r"|sql|toml|ya?ml|html|css|lua|exs?|scala|hs|zig|tex)|Makefile|Dockerfile|README)",
    re.IGNORECASE,
)
_DEFINITION = re.compile(
    r"^(?:(?:export|default|pub|public|async|abstract|final) )*"
    r"(?:def|class|function|func|fn|struct|enum|trait|interface|module) +([A-Za-z]\w*)",
    re.MULTILINE,
)
_DECORATION = "#/*\"' \t"
_MORE = re.compile(r"\[Lines? \d+[^\n]*offset=\d+\.\]\Z")
_COMMON = re.compile(
    r"about|code|describe|does|explain|files|folder|from|give|have|here|project|repo(sitory)?|show"
    r"|summari[sz]e|tell|that|there|these|this|what|when|where|which|with|works?"
)


def lead(turn: Turn) -> Move:
    steps = turn.steps
    if not steps:
        return Move("I will see what is here.", [("glob", {"pattern": "*"})])
    if steps[-1] and "task" in steps[-1][0].arguments:
        return Move(_summary(_files(steps[:-1]), steps[-1]))
    folders = [path for path in steps[0][0].result.splitlines() if re.fullmatch(r"[^.].*/", path)]
    if len(steps) == 1 and folders:
        globs = [("glob", {"path": folder, "pattern": "**/*"}) for folder in folders[:_FOLDERS]]
        return Move(calls=globs)
    if not (parts := _split(_files(steps))):
        return Move(f"{LABEL}\n\nThis folder has no source or text files. Try me in a repository.")
    # The last paragraph is the time, which Coterie adds.
    asked = re.findall(r"\w{4,}", turn.request.rpartition("\n\n")[0][:1000].lower())
    words = [word for word in dict.fromkeys(asked) if not _COMMON.fullmatch(word)][:5]
    errands = [("delegate", {"agent": "explore", "task": _errand(part, words)}) for part in parts]
    return Move(f"Sending {_count(len(parts), 'sub-agent')} through the files at once.", errands)


def scout(turn: Turn) -> Move:
    _, looked_for, *listed = turn.request.splitlines()
    if not turn.steps:
        paths = [line.removeprefix("- ") for line in listed if line.startswith("- ")]
        return Move(calls=[("read_file", {"path": path}) for path in paths])
    words = looked_for.split()[2:]
    return Move("\n".join(_findings(read, words) for read in turn.steps[0]))


def _files(steps: Sequence[Sequence[Called]]) -> list[str]:
    listed = (path for step in steps for glob in step for path in glob.result.splitlines())
    return list(filter(_READABLE.fullmatch, listed))


def _split(files: list[str]) -> list[list[str]]:
    """The five largest parts, after dividing the largest until there are enough."""
    parts = [files] if files else []
    while parts and len(parts) < _SCOUTS and len(largest := parts[0]) > 1:
        depth = len(PurePosixPath(commonpath(largest)).parts)
        by_folder = defaultdict(list)
        for path in largest:
            by_folder[PurePosixPath(path).parent.parts[depth : depth + 1]].append(path)
        half = len(largest) // 2
        pieces = by_folder.values() if len(by_folder) > 1 else (largest[:half], largest[half:])
        parts = sorted([*parts[1:], *pieces], key=len, reverse=True)
    return parts[:_SCOUTS]


def _errand(part: list[str], words: Sequence[str]) -> str:
    def interest(path: str) -> tuple[bool, bool, bool, int]:
        name = PurePosixPath(path).name.lower()
        named = any(word.removesuffix("s") in path.lower() for word in words)
        return name.startswith("_"), not named, not name.startswith("readme"), path.count("/")

    folder = commonpath([str(PurePosixPath(path).parent) for path in part])
    chosen = (f"- {path}" for path in sorted(part, key=interest)[:_FILES_EACH])
    title = f"{ERRAND}{f'{folder}/' if folder else 'the top level'} ({_count(len(part), 'file')})"
    return "\n".join([title, f"Look for: {' '.join(words)}", *chosen])


def _findings(read: Called, words: Sequence[str]) -> str:
    path = _code(read.arguments["path"])
    if read.failed:
        return f"- {path} could not be read: {_code(read.result)}"
    if read.result == "[The file is empty.]":
        return f"- {path} is empty."
    text, cut = _MORE.subn("", read.result)
    lines = text.splitlines()
    facts = [f"- {path}, {'over ' * cut}{_count(len(lines), 'line')}."]
    if opening := next((line for line in lines if re.search(r"\w{3}", line)), None):
        facts.append(f"It opens with {_code(opening.strip(_DECORATION))}")
    if names := list(dict.fromkeys(_DEFINITION.findall(text))):
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        facts.append(f"\n  - Defines {', '.join(map(_code, names[:3]))}{more}.")
    for number, line in enumerate(lines, 1):
        if line != opening and any(word in line.lower() for word in words):
            facts.append(f"\n  - Line {number} has a word of yours: {_code(line)}")
            break
    return " ".join(facts).replace(" \n", "\n")


def _summary(files: Sequence[str], reports: Sequence[Called]) -> str:
    read = sum(len(re.findall(r"^- `.*?`, ", report.result, re.MULTILINE)) for report in reports)
    sections = (
        f"**{_code(report.arguments['task'].splitlines()[0].removeprefix(ERRAND))}**\n\n"
        f"{report.result}"
        for report in reports
    )
    overview = (
        f"I listed {_count(len(files), 'source or text file')}, and "
        f"{_count(len(reports), 'sub-agent')} read {read} of them."
    )
    return "\n\n".join([LABEL, overview, *sections])


def _code(text: str) -> str:
    text = text.strip().replace("`", "'")
    return f"`{shortened(text, 100)}`"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
