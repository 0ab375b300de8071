"""Slack's Web API under one token."""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from coterie.chats.connector import NotSent, PlatformError, Refused, Unconfirmed
from coterie.chats.http import reaching
from coterie.domain.clock import Clock

_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_BUSY = {"ratelimited", "rate_limited", "service_unavailable", "team_added_to_org"}
_PARTLY_DONE = {"fatal_error", "internal_error", "request_timeout"}
_ADVICE = {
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
        self, method: str, key: str = "messages", pause: float = 0, **arguments: Any
    ) -> AsyncIterator[dict[str, Any]]:
        cursor = None
        while True:
            try:
                page = await self.call(method, cursor=cursor, limit=200, **arguments)
            except NotSent as error:
                if not error.retry_after:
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
        if response.status_code == 429 or code in _BUSY:
            return NotSent(why, float(response.headers.get("Retry-After", 0)))
        if code in _BAD_TOKEN:
            return NotSent(f"{why} Put a valid token in {self._variable}.")
        if response.status_code >= 500 or code in _PARTLY_DONE:
            return Unconfirmed(why)
        return Refused(why) if code else NotSent(why)
