"""What a chat platform's package provides, and what it may ask of Coterie.

A package registers a `Platform` in the entry-point group `coterie.connectors`, under the name
that the config uses as a channel's `type`.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

from coterie.domain.clock import Clock
from coterie.domain.errors import CoterieError
from coterie.domain.files import File
from coterie.domain.settings import ChannelSettings

MAX_FILE_BYTES = 20 * 1024 * 1024


class PlatformError(CoterieError):
    """A call to the platform failed. The subclass tells what became of it."""


class NotSent(PlatformError):
    """Nothing happened, and the same call can succeed later."""

    def __init__(self, why: str, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


class Refused(PlatformError):
    """Nothing happened, and repeating the call will not help."""


class Unconfirmed(PlatformError):
    """The platform may or may not have acted on it."""


class Place(Struct, frozen=True):
    conversation: str
    thread: str | None = None


class Aim(Enum):
    """Whom a message is for."""

    BOT = auto()  # A direct message, a mention or a reply to the bot.
    THREAD = auto()  # The bot, if it already takes part in this thread.
    OTHERS = auto()


class Quote(Struct, frozen=True):
    """Text that comes with a message, and that its sender did not type."""

    sender: str | None  # None if nobody can vouch for it, as with a forward.
    name: str
    text: str
    part: str = ""  # The key of the `Part`, if it is one that the bot sent.


class Attachment(Struct, frozen=True):
    """A file on the platform. It is fetched only if its sender is let in."""

    name: str
    media_type: str
    handle: str


class Incoming(Struct, frozen=True, kw_only=True):
    id: str  # The same each time the platform replays it, and unique within the channel.
    place: Place
    sender: str
    name: str = ""
    text: str = ""
    aim: Aim = Aim.BOT
    creator: bool = False  # The platform says that the sender owns the bot.
    team: str | None = None
    alias: str | None = None  # Another name by which a target may mean this conversation.
    quotes: tuple[Quote, ...] = ()
    attachments: tuple[Attachment, ...] = ()


class Button(Struct, frozen=True):
    label: str
    command: str  # What a person would type instead; at most 64 bytes.


class Pressed(Struct, frozen=True):
    text: str
    closed: bool  # The request needs no more answers, so its buttons can go.


class Part(Struct, frozen=True, kw_only=True):
    """One message on the platform: a piece that `split` returned, or a file."""

    key: str  # The same on every attempt.
    place: Place
    text: str = ""
    file: File | None = None
    buttons: tuple[Button, ...] = ()


class Host(Protocol):
    @property
    def clock(self) -> Clock: ...

    def secret(self, variable: str | None) -> str:
        """The variable's value. Raises `Invalid` if it is unset."""

    async def connected(self, identity: str) -> None:
        """Report that the platform accepted the credentials and is being listened to."""

    async def receive(self, message: Incoming) -> None:
        """Return once the message is on disk: only then acknowledge it. A replay is harmless."""

    async def press(self, message: Incoming) -> Pressed:
        """Act on a button. The message's text is the button's command."""

    async def load(self) -> str:
        """What `save` last stored, or an empty string."""

    async def save(self, state: str) -> None:
        """Store the connector's own state, such as an offset."""


class Connector(Protocol):
    """Subclass it to keep the defaults. Every call may raise a `PlatformError`."""

    has_buttons: bool = False

    async def listen(self) -> None:
        """Hand over what arrives. When it returns or raises, it is called again."""

    def split(self, markdown: str) -> list[str]:
        """Pieces that are ready to send, one a message, and always the same for the same text.

        It is called off the event loop, so any conversion belongs here.
        """

    async def pace(self, part: Part) -> None:
        """Wait for the rate limit. Apart from `send`, so a crash here leaves nothing in doubt."""

    async def send(self, part: Part) -> None: ...

    async def find(self, part: Part, since: float) -> bool | None:
        """Whether a send begun at `since` arrived. None if the platform cannot tell."""
        return None

    async def show_working(self, place: Place, message_id: str) -> None:
        """Show that a message is being worked on, until cancelled."""

    async def download(self, message: Incoming, attachment: Attachment) -> bytes: ...

    async def earlier(self, message: Incoming) -> Sequence[Quote]:
        """What was said in the message's thread before the bot was called into it."""
        return ()

    async def close(self) -> None: ...


Factory = Callable[[ChannelSettings, Host], Connector]
