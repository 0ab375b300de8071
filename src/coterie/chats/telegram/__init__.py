"""Telegram, over the Bot API with long polling."""

from coterie.chats.platforms import Platform
from coterie.config.known import ChannelType

PLATFORM = Platform(
    "coterie.chats.telegram.connector:Telegram",
    ChannelType(
        required=("token_env",),
        route_pattern=r"-?[1-9]\d*(:[1-9]\d*)?",
        route_hint="a chat's number, such as -1001234567890, or CHAT:TOPIC",
        sender_pattern=r"[1-9]\d*",
        sender_hint="a user's number",
    ),
)
