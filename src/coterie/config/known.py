"""The names that a config may use. They belong to other packages, so the app passes them down."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ChannelType:
    """What one type of connector reads, besides agent, routes, allow_from and base_url."""

    required: Collection[str] = ()
    optional: Collection[str] = ()
    route_pattern: str = r"\S+"  # Every id that a `routes` key could equal matches this in full.
    route_hint: str = "a conversation id"  # Completes "Use ...".
    sender_pattern: str = r"\S+"  # The same two, for `allow_from`.
    sender_hint: str = "a person's id"


@dataclass(frozen=True)
class Known:
    providers: Collection[str] = ()  # Those that need no entry under `providers`.
    toolsets: Collection[str] = ()
    channel_types: Mapping[str, ChannelType] = field(default_factory=dict)
