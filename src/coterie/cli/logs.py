"""The log, on stderr."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime

from coterie.app.telemetry.running import RUNNING
from coterie.cli.output import tell
from coterie.config.live import LiveSettings
from coterie.domain.spans import trace_id

log = logging.getLogger(__name__)


class _Handler(logging.Handler):
    def __init__(self, settings: LiveSettings) -> None:
        super().__init__()
        self._settings = settings

    def emit(self, record: logging.LogRecord) -> None:
        fields = self._fields(record)
        if self._settings.config.telemetry.log_format == "json":
            line = json.dumps(fields)
        else:
            about = " {task_id} (request {request_id})" if "task_id" in fields else ""
            line = f"{{time}} {{level}}{about}: {{message}}".format_map(fields)
            # Indented, so that no text can pass for a record of its own.
            line = f"{line}\n{fields.get('exception', '')}".rstrip().replace("\n", "\n  ")
        try:
            tell(line)
        except OSError:  # A full disk or a closed pipe must not break the work that logs.
            return

    def _fields(self, record: logging.LogRecord) -> dict[str, str]:
        redact = self._settings.secrets.redact
        try:
            message = record.getMessage()
        except Exception:  # `logging` would print the arguments itself, unredacted.
            message = str(record.msg)
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(message),
        }
        if task := getattr(record, "about_task", None) or RUNNING.get():
            fields |= {"task_id": task.id, "request_id": task.root_id, "agent": task.spec.agent}
            fields["trace_id"] = trace_id(task.root_id)
        if record.exc_info:
            fields["exception"] = redact(logging.Formatter().formatException(record.exc_info))
        return fields


def announce(settings: LiveSettings, text: str) -> None:
    """What a person at the terminal should see, without breaking a log that is all JSON."""
    if settings.config.telemetry.log_format == "json":
        log.info("%s", text)
    else:
        tell(text)


def start_logging(settings: LiveSettings, level: str | None = None) -> None:
    """Libraries log only their warnings: below that they print URLs and headers."""
    logging.basicConfig(level=logging.WARNING, handlers=[_Handler(settings)])
    logging.captureWarnings(True)
    sys.excepthook = lambda *error: log.critical("Coterie stopped on an error", exc_info=error)
    threading.excepthook = lambda hook: log.error("A thread failed", exc_info=hook.exc_value)

    def set_level() -> None:
        chosen = level or settings.config.telemetry.log_level
        logging.getLogger("coterie").setLevel(chosen.upper())

    set_level()
    settings.on_change(set_level)
