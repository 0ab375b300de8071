"""The log, on stderr."""

import json
import logging

from coterie.cli.output import harmless, tell
from coterie.domain.settings import Settings


class _Handler(logging.Handler):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = self._settings.secrets.redact(self.format(record))
            at, level = logging.Formatter().formatTime(record), record.levelname.lower()
            if self._settings.config.telemetry.log_format == "json":
                fields = {"time": record.created, "level": level, "logger": record.name}
                tell(json.dumps({**fields, "message": harmless(message)}))
            else:
                tell(f"{at} {level}: {message}")
        except Exception:
            self.handleError(record)


def start_logging(settings: Settings, level: str | None = None) -> None:
    """Libraries log only their warnings: below that they print URLs and headers."""
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[_Handler(settings)])
    logging.getLogger("coterie").setLevel((level or settings.config.telemetry.log_level).upper())
