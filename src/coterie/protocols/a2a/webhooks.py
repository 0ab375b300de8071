"""Push notifications. A webhook is sent the whole task, so the latest post is always enough."""

import aiohttp
import msgspec
from a2a import types as a2a
from a2a.compat.v0_3.conversions import to_compat_task
from google.protobuf.json_format import MessageToDict
from yarl import URL

from coterie.actions.core import Core
from coterie.domain.callers import Caller
from coterie.domain.errors import Invalid
from coterie.domain.ids import derived_id
from coterie.protocols.a2a.errands import Unreachable
from coterie.protocols.a2a.views import task_view
from coterie.queries.a2a import Webhook, find_standing
from coterie.queries.access import is_current
from coterie.store.database import Reader
from coterie.tools.web.client import guarded_session
from coterie.tools.web.guard import AddressGuard
from coterie.tools.web.urls import web_url

_SECONDS = 15
_MAX_FIELD = 8_000


async def checked(core: Core, config: a2a.TaskPushNotificationConfig, legacy: bool) -> Webhook:
    """A refused address is told to the caller now. The guard looks again at each post."""
    url, login = web_url(config.url), config.authentication
    fields = (config.token, login.scheme, login.credentials)
    if not all(len(f) <= _MAX_FIELD and f.isprintable() for f in (config.id, *fields)):
        raise Invalid(f"A webhook's fields are single lines of up to {_MAX_FIELD:,} characters.")
    try:
        address = URL(url)
        await _guard(core).resolve(address.raw_host or "", address.port or 0)
    except (OSError, ValueError) as error:
        raise Invalid(f"The webhook's host cannot be found: {error}. Check its URL.") from None
    return Webhook(config.id or derived_id("w", url), url, *fields, legacy)


def config_of(task_id: str, webhook: Webhook) -> a2a.TaskPushNotificationConfig:
    login = a2a.AuthenticationInfo(scheme=webhook.scheme, credentials=webhook.credentials)
    return a2a.TaskPushNotificationConfig(
        id=webhook.name,
        task_id=task_id,
        url=webhook.url,
        token=webhook.token,
        authentication=login if webhook.scheme else None,
    )


async def notify(core: Core, errand: str) -> None:
    def read(db: Reader) -> tuple[Webhook, a2a.Task] | None:
        row = db.row("SELECT task_id, settings FROM a2a_webhooks WHERE id = ?", errand)
        standing = find_standing(db, row[0]) if row else None
        if not (row and standing and is_current(db, Caller(standing.caller))):
            return None
        return msgspec.json.decode(row[1], type=Webhook), task_view(db, standing, 0)

    if (found := await core.db.read(read)) is None:
        return
    webhook, task = found
    if webhook.legacy:
        body = to_compat_task(task).model_dump(mode="json", by_alias=True, exclude_none=True)
    else:
        body = MessageToDict(a2a.StreamResponse(task=task))
    headers = {"Content-Type": "application/json" if webhook.legacy else "application/a2a+json"}
    if webhook.token:
        headers["X-A2A-Notification-Token"] = webhook.token
    if webhook.scheme and webhook.credentials:
        headers["Authorization"] = f"{webhook.scheme} {webhook.credentials}"
    try:
        async with (
            guarded_session(_guard(core)) as session,
            session.post(
                webhook.url,
                data=msgspec.json.encode(body),
                headers=headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=_SECONDS),
            ) as response,
        ):
            status = response.status
    except (aiohttp.ClientError, OSError) as error:
        raise Unreachable(f"The webhook of {task.id} failed: {type(error).__name__}.") from None
    if status >= 300:
        raise Unreachable(f"The webhook of {task.id} answered HTTP {status}.")


def _guard(core: Core) -> AddressGuard:
    return AddressGuard(core.config.network.allow_private)
