"""A WhatsApp agent, over the WhatsApp Agent Platform with long polling."""

from coterie.chats.platforms import Platform
from coterie.config.known import ChannelType

PLATFORM = Platform(
    "coterie.chats.whatsapp.connector:WhatsApp",
    ChannelType(
        required=("token_env",),
        route_pattern="creator",
        route_hint="'creator', which is an agent's only conversation",
    ),
)
