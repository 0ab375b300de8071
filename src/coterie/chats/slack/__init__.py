"""Slack, over Socket Mode."""

from coterie.chats.platforms import Platform
from coterie.config.known import ChannelType

PLATFORM = Platform(
    "coterie.chats.slack.connector:Slack",
    ChannelType(
        required=("app_token_env", "bot_tokens_env"),
        route_pattern=r"T[A-Z0-9]+|[CDGUW][A-Z0-9]+(:\d+\.\d+)?",
        route_hint="a channel's id (C0123456), a team's (T0123456) or, for a DM, the user's",
        sender_pattern=r"[UW][A-Z0-9]+",
        sender_hint="a member id (U0123456)",
    ),
)
