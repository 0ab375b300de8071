"""The installed kinds of connector."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pkgutil import resolve_name

from coterie.chats.connector import Factory
from coterie.config.known import ChannelType


@dataclass(frozen=True)
class Platform:
    """What an entry point in `coterie.connectors` names. Its module must import no SDK."""

    factory: str  # `module:name` of a `Factory`.
    settings: ChannelType

    def load(self) -> Factory:
        """Slow, so call it off the event loop."""
        factory: Factory = resolve_name(self.factory)
        return factory


def installed() -> Mapping[str, Platform]:
    return {point.name: point.load() for point in entry_points(group="coterie.connectors")}


def channel_types() -> Mapping[str, ChannelType]:
    return {name: platform.settings for name, platform in installed().items()}
