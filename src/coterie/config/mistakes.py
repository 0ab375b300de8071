"""What is wrong with the owner's files, gathered so that all of it is reported at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from coterie.domain.errors import Invalid

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Mistake:
    file: Path
    line: int | None
    message: str
    key: KeyPath = ()
    saved: bool = True  # False for a mistake in an edit, which no file holds.

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else str(self.file)
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.key)
        return ": ".join(filter(None, (place * self.saved, key.removeprefix("."), self.message)))


class ConfigError(Invalid):
    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = sorted(mistakes, key=lambda mistake: (mistake.file, mistake.line or 0))
        super().__init__("\n".join(map(str, self.mistakes)))


class Report:
    """The findings in one YAML file, and the line of every key seen in it."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.lines: dict[KeyPath, int] = {}
        self.mistakes: list[Mistake] = []
        self.warnings: list[Mistake] = []
        self._faulty: set[KeyPath] = set()

    def error(self, key: KeyPath, message: str, line: int | None = None) -> None:
        self._faulty.add(key)
        self.mistakes.append(Mistake(self.file, line or self._line(key), message, key))

    def check(self, key: KeyPath, message: str | None) -> None:
        """An error, unless there is no message or it would only follow from an earlier one."""
        if message and not any(key[:end] in self._faulty for end in range(1, len(key) + 1)):
            self.error(key, message)

    def excuse(self, key: KeyPath) -> None:
        """Check `key` no further: an error elsewhere already explains it."""
        self._faulty.add(key)

    def warn(self, key: KeyPath, message: str) -> None:
        self.warnings.append(Mistake(self.file, self._line(key), message, key))

    def written(self, *key: str) -> bool:
        return key in self.lines

    def _line(self, key: KeyPath) -> int | None:
        while key and key not in self.lines:
            key = key[:-1]
        return self.lines.get(key)
