"""The SDK's client, held to one origin and to limits of size and time."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from urllib.parse import urlsplit

import aiohttp
import httpx2
from a2a import types as a2a
from a2a.client import ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card

# The factory would import these on the event loop, at the first peer that speaks 0.3.
from a2a.compat.v0_3 import jsonrpc_transport, rest_transport  # noqa: F401
from a2a.utils import errors
from google.protobuf.json_format import ParseError

from coterie.actions.core import Core
from coterie.domain.errors import Invalid
from coterie.domain.nesting import decode_json
from coterie.protocols.a2a.errands import Unreachable
from coterie.protocols.a2a.parts import BINDINGS, EXTENSION
from coterie.protocols.a2a.peers import Peer, locate
from coterie.tools.web.client import guarded_session
from coterie.tools.web.errors import RemoteError
from coterie.tools.web.guard import AddressGuard

_CARD = "/.well-known/agent-card.json"
_MAX_BYTES = 20 * 2**20
_SECONDS = 30
_SEND_SECONDS = 600  # Some agents answer only once they have finished.


class Unconfirmed(Unreachable):
    """The request may have arrived."""


class Refused(RemoteError):
    """The peer read the request, and did not take it."""


class Gone(RemoteError):
    """The peer has no such task, or it is past changing."""


class _Transport(httpx2.AsyncBaseTransport):
    """The SDK speaks httpx, and the address guard is a part of aiohttp's connector."""

    def __init__(self, core: Core, peer: Peer) -> None:
        self.seconds = _SECONDS
        self._peer = peer
        guard = AddressGuard(core.config.network.allow_private)
        self._session = aiohttp.ClientSession() if peer.configured else guarded_session(guard)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        name, body = self._peer.name, bytearray()
        try:
            async with self._session.request(
                request.method,
                str(request.url),
                data=await request.aread() or None,
                headers={k: v for k, v in request.headers.items() if k != "accept-encoding"},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=self.seconds, connect=10),
            ) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_BYTES:
                        raise RemoteError(f"{name} sent over {_MAX_BYTES >> 20} MiB. Ask for less.")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unreachable(f"Cannot connect to {name}: {error}.") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unconfirmed(f"{name} did not answer ({type(error).__name__}).") from None
        status = response.status
        if status in (401, 403):
            fix = "Check its token_env" if self._peer.configured else "Add it to a2a.peers"
            raise RemoteError(f"{name} refused us with HTTP {status}. {fix}, and what that allows.")
        if status == 429 or status >= 500:
            raise (Unreachable if status == 429 else Unconfirmed)(f"{name} answered HTTP {status}.")
        return httpx2.Response(status, content=bytes(body), request=request)

    async def aclose(self) -> None:
        await self._session.close()


class Remote:
    """Its calls raise `Unreachable` if they may work later, and otherwise `RemoteError`."""

    def __init__(
        self, peer: Peer, card: a2a.AgentCard, http: httpx2.AsyncClient, transport: _Transport
    ) -> None:
        self.card = card
        self.repeatable = any(each.uri == EXTENSION for each in card.capabilities.extensions)
        self._peer, self._transport = peer, transport
        config = ClientConfig(
            streaming=False,
            polling=True,
            httpx_client=http,
            supported_protocol_bindings=list(BINDINGS),
        )
        try:
            self._client = ClientFactory(config).create(card)
        except ValueError:
            raise RemoteError(f"{peer.name} speaks neither JSON-RPC nor HTTP+JSON.") from None

    async def send(self, message: a2a.Message) -> a2a.Task | a2a.Message:
        self._transport.seconds = _SEND_SECONDS
        try:
            with self._explained():
                request = a2a.SendMessageRequest(message=message)
                if self.repeatable:  # A Coterie then sends its answer exactly as it was written.
                    request.configuration.accepted_output_modes.append("text/plain")
                (reply,) = [each async for each in self._client.send_message(request)]
        finally:
            self._transport.seconds = _SECONDS
        return reply.task if reply.HasField("task") else reply.message

    async def get(self, task_id: str) -> a2a.Task:
        with self._explained():
            return await self._client.get_task(a2a.GetTaskRequest(id=task_id, history_length=1))

    async def check_token(self) -> None:
        """Cards are public, so this asks for a task that cannot exist."""
        with contextlib.suppress(Gone, Refused):
            await self.get("none")

    async def cancel(self, task_id: str) -> None:
        with contextlib.suppress(Gone), self._explained():
            await self._client.cancel_task(a2a.CancelTaskRequest(id=task_id))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        name = self._peer.name
        try:
            yield
        except errors.InternalError as error:
            raise Unconfirmed(f"{name} met an error of its own: {str(error)[:500]}") from None
        except (errors.TaskNotFoundError, errors.TaskNotCancelableError) as error:
            raise Gone(f"{name} no longer has the task: {str(error)[:500]}") from None
        except errors.A2AError as error:
            raise Refused(f"{name} refused: {str(error)[:2000]}") from None
        except (ParseError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise RemoteError(f"{name} did not answer in A2A: {str(error)[:500]}") from None


@contextlib.asynccontextmanager
async def connect(
    core: Core, peer: Peer, card: a2a.AgentCard | None = None
) -> AsyncIterator[Remote]:
    headers = {}
    if peer.token_env:
        if not (token := core.settings.secrets.get(peer.token_env)):
            raise Invalid(f"{peer.token_env} is not set. Put the token for {peer.name} in .env.")
        headers["Authorization"] = f"Bearer {token}"
    transport = _Transport(core, peer)
    async with httpx2.AsyncClient(transport=transport, headers=headers, trust_env=False) as http:
        try:
            card = card or await _find_card(http, peer)
        except (ParseError, ValueError, RecursionError, httpx2.InvalidURL) as error:
            raise RemoteError(f"{peer.name}'s card cannot be read: {str(error)[:500]}") from None
        yield Remote(peer, card, http, transport)


async def cancel_remote(core: Core, errand: str) -> None:
    sql = "SELECT peer, remote_id FROM a2a_remote_tasks WHERE id = ?"
    for member, remote_id in await core.db.read(lambda db: db.rows(sql, errand)):
        async with connect(core, locate(core.config, member)) as remote:
            await remote.cancel(remote_id)


async def _find_card(http: httpx2.AsyncClient, peer: Peer) -> a2a.AgentCard:
    """The URL is that of the card, or the card is under it, or the host's own card names it."""
    url = urlsplit(peer.url)
    path = url.path.rstrip("/")
    paths = [path] if path.endswith(".json") else dict.fromkeys((path + _CARD, _CARD))
    for fallback, place in enumerate(paths):
        response = await http.get(url._replace(path=place).geturl())
        if response.status_code != 200:
            continue
        card = parse_agent_card(decode_json(response.content, dict))
        offered = [urlsplit(each.url) for each in card.supported_interfaces]
        if fallback and path not in (each.path.rstrip("/") for each in offered):
            continue
        # A card must not lead the token, or text that was allowed to this host, somewhere else.
        for interface, named in zip(card.supported_interfaces, offered, strict=True):
            interface.url = named._replace(scheme=url.scheme, netloc=url.netloc).geturl()
        return card
    raise RemoteError(f"There is no agent card at {peer.url}. Check the URL.")
