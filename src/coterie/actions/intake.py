"""What is refused at the door, before anything is stored."""

from coterie.domain.errors import Invalid, Overloaded
from coterie.domain.settings import Config, Secrets
from coterie.store.database import Reader

MAX_TEXT_BYTES = 4 * 2**20


def check_text(text: str, has_files: bool = False) -> None:
    if not has_files and not text.strip():
        raise Invalid("The message is empty. Write what you want done.")
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise Invalid("The message is not valid Unicode. Send it as UTF-8 text.") from None
    if size > MAX_TEXT_BYTES:
        raise Invalid(
            f"The message is over {MAX_TEXT_BYTES >> 20} MiB. "
            "Put it in a file in the workspace and name the file."
        )


def clean_text(text: str, secrets: Secrets, what: str, limit: int) -> str:
    """Text that is kept as a record: trimmed, with plain newlines and no secrets. May be empty."""
    text = text.replace("\r\n", "\n").replace("\0", "").removeprefix("\ufeff").strip()
    if len(text) > limit:
        raise Invalid(f"{what} can have {limit:,} characters, not {len(text):,}. Shorten it.")
    check_text(text, has_files=True)
    return secrets.redact(text)


def refuse_overload(db: Reader, config: Config) -> None:
    limit = config.workers.max_queued
    if db.value("SELECT count(*) FROM tasks WHERE status = 'queued'") >= limit:
        raise Overloaded(f"{limit:,} tasks are queued (workers.max_queued). Try again shortly.")
