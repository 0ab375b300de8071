"""Slack's Web API under one token."""

import math
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from coterie.chats.connector import NotSent, PlatformError, Refused, Unconfirmed
from coterie.chats.http import Json, reaching
from coterie.domain.clock import Clock

_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_PASSING = {
    "ratelimited", "rate_limited", "message_limit_exceeded", "service_unavailable",
    "team_added_to_org", "org_login_required", "accesslimited",
}  # fmt: skip
_PARTLY_DONE = {"fatal_error", "internal_error", "request_timeout"}
_ADVICE = {
    "accesslimited": " Allow this server's address in the app's settings.",
    "not_in_channel": " Invite the app to the channel.",
    "channel_not_found": " Use the channel's id, and invite the app to it.",
    "missing_scope": " Add the manifest's scopes to the app and reinstall it.",
    "not_allowed_token_type": " The app token starts with xapp-, a bot token with xoxb-.",
}


class Api:
    def __init__(
        self, session: aiohttp.ClientSession, clock: Clock, base_url: str, variable: str, token: str
    ) -> None:
        self._clock = clock
        self.token = token
        self._variable = variable
        # The SDK would repeat a request whose connection broke, which can post twice.
        self._client = AsyncWebClient(token, base_url, session=session, retry_handlers=[])
        self._client.proxy = None  # The session picks one, and unlike the SDK it heeds NO_PROXY.

    async def call(self, method: str, **arguments: Any) -> Any:
        """Call a method by its name in the SDK, such as `chat_postMessage`."""
        try:
            with reaching("Slack"):
                return (await getattr(self._client, method)(**arguments)).data
        except SlackApiError as error:
            raise self._sorted(error.response) from None

    async def paged(
        self,
        method: str,
        key: str = "messages",
        pause: float = 0,
        patience: float = math.inf,
        **arguments: Any,
    ) -> AsyncIterator[Json]:
        """Waits `pause` seconds between pages, and up to `patience` in all for rate limits."""
        cursor = None
        while True:
            try:
                page = await self.call(method, cursor=cursor, limit=200, **arguments)
            except NotSent as error:
                patience -= error.retry_after
                if not error.retry_after or patience < 0:
                    raise
                await self._clock.sleep(error.retry_after)  # Starting over would hit it again.
                continue
            for item in page[key]:
                yield item
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return
            if pause:
                await self._clock.sleep(pause)

    def _sorted(self, response: object) -> PlatformError:
        if not isinstance(response, AsyncSlackResponse):
            return Unconfirmed("Slack's answer could not be read.")
        code = response.data.get("error") if isinstance(response.data, dict) else None
        why = f"Slack answered {code or response.status_code}.{_ADVICE.get(code or '', '')}"
        if response.status_code == 429 or code in _PASSING:
            return NotSent(why, float(response.headers.get("Retry-After", 0)))
        if code in _BAD_TOKEN:
            return NotSent(f"{why} Put a valid token in {self._variable}.")
        if response.status_code >= 500 or code in _PARTLY_DONE:
            return Unconfirmed(why)
        return Refused(why) if code else NotSent(why)


@dataclass
class Workspace:
    api: Api
    team: str
    name: str
    bot: str
    _people: dict[str, str] = field(default_factory=dict)

    async def name_of(self, user: str) -> str:
        if user not in self._people:
            with suppress(PlatformError):
                found = (await self.api.call("users_info", user=user))["user"]
                self._people[user] = found.get("real_name") or found["name"]
        return self._people.get(user, user)

    async def described(self, file: Json) -> Json:
        """In a channel shared with another company, an event gives only a file's id."""
        if file.get("file_access") == "check_file_info":
            with suppress(PlatformError):
                file = (await self.api.call("files_info", file=file["id"]))["file"]
        return file
