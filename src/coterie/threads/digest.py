"""Some of a thread's messages as one bounded entry, for a session that missed them."""

from collections.abc import Iterator, Sequence

from coterie.domain.entries import User
from coterie.domain.files import File
from coterie.domain.settings import Secrets
from coterie.domain.tasks import is_person
from coterie.domain.threads import Post
from coterie.store.database import Reader
from coterie.store.files import load_file
from coterie.threads.roles import speakers

MAX_MESSAGES = 40
MAX_CHARACTERS = 12_000
MAX_CHARACTERS_EACH = 6000
MAX_FILES = 4
MAX_FILE_BYTES = 5 * 2**20


def digest(db: Reader, newest_first: Sequence[Post], secrets: Secrets) -> User:
    told: list[Post] = []
    quotes: list[str] = []
    room, roles = MAX_CHARACTERS, speakers(db, newest_first)
    for message in newest_first[:MAX_MESSAGES]:
        quoted = f"{roles.get(message.id, message.author)}:\n{_quote(db, message, secrets)}"
        if (room := room - len(quoted)) < 0:
            break
        told.append(message)
        quotes.append(quoted)
    left_out = " Earlier messages are left out." if len(told) < len(newest_first) else ""
    heading = f"[Said in this thread meanwhile. It asks nothing of you.{left_out}]"
    return User(
        "\n\n".join([heading, *reversed(quotes)]),
        tuple(_pictures(db, told)),
        by_person=all(is_person(message.author) for message in told),
        tainted=any(message.tainted for message in told),
    )


def _quote(db: Reader, message: Post, secrets: Secrets) -> str:
    """Every line is marked, so that no text can pass for another author's."""
    parts = [message.text]
    for file in message.files:
        parts.append(f"[Attached file {file.name}]")
        if file.media_type.startswith("text/") and file.size <= MAX_CHARACTERS_EACH:
            parts.append(load_file(db, file.id).data.decode("utf-8-sig", "replace"))
    # Redacted with a margin before the cut, which could leave half of a secret.
    text = secrets.redact("\n".join(parts)[: 4 * MAX_CHARACTERS_EACH])
    quoted = "\n".join(f"> {line}" for line in text.splitlines())
    cut = " [cut short]" if len(quoted) > MAX_CHARACTERS_EACH else ""
    return f"{quoted[:MAX_CHARACTERS_EACH]}{cut}"


def _pictures(db: Reader, newest_first: Sequence[Post]) -> Iterator[File]:
    files = (file for message in newest_first for file in message.files)
    shown = [file for file in files if file.media_type.startswith(("image/", "application/pdf"))]
    room = MAX_FILE_BYTES
    for file in shown[:MAX_FILES]:
        if file.size <= room:
            room -= file.size
            yield load_file(db, file.id)
