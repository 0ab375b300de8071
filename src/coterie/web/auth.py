"""The one way in: it says who is calling, and refuses whatever no route has allowed."""

import asyncio
import hmac
from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coterie.actions.core import Core
from coterie.domain.callers import CALLER, Access, Caller, access_of
from coterie.queries.access import token_caller
from coterie.web.errors import ErrorPage, explain, failure
from coterie.web.login import Logins
from coterie.web.origins import is_our_host, is_our_origin

MAX_BODY_BYTES = 72 * 2**20  # Room for the largest file, in base64.
MAX_ANONYMOUS_BODY_BYTES = 2**16

_OWNER = Caller()
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_LOG_IN = (
    "In a browser, run `coterie` for a sign-in link. From a program, send `Authorization: Bearer "
    "TOKEN`, with the token in Coterie's home or one from `coterie tokens`."
)


class Gate:
    """A plain ASGI layer. It also turns every error that escapes a route into a reply."""

    def __init__(
        self,
        app: ASGIApp,
        core: Core,
        logins: Logins,
        routes: Sequence[BaseRoute],
        error_page: ErrorPage,
    ) -> None:
        self._app = app
        self._core = core
        self._logins = logins
        self._routes = routes
        self._error_page = error_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        started = False

        async def send_marked(message: Message) -> None:
            nonlocal started
            if not started:
                started = True
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            limit = await self._admit(scope)
            await self._app(scope, _limited(receive, limit), send_marked)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # The server is stopping. A stream is left unfinished, so that its reader knows.
            if not started:
                why = "Coterie is shutting down. Accepted work carries on once it has restarted."
                await failure(503, why)(scope, receive, send)
        except Exception as error:
            if started:
                raise
            refusal = await explain(Request(scope), error, self._error_page)
            await refusal(scope, receive, send_marked)

    async def _admit(self, scope: Scope) -> int:
        """Raise, or return how large the body may be."""
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        http, host = self._core.config.http, headers.get(b"host", "")
        if not is_our_host(host, http):
            raise HTTPException(403, "This is not a name of this server. Set http.public_url.")
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        from_our_page = site == "same-origin" or bool(origin and is_our_origin(origin, host, http))
        if origin and not from_our_page:
            raise HTTPException(403, "Pages of other sites may not call this server.")
        caller = None
        if authorization := headers.get(b"authorization"):
            caller = await self._bearer(authorization)
        if caller is None and await self._logins.admits(headers.get(b"cookie", "")):
            if not from_our_page and scope["method"] not in _SAFE_METHODS:
                raise HTTPException(403, "The login cookie works only from this server's pages.")
            caller = _OWNER
        if caller is not _OWNER:
            self._refuse_unless_allowed(scope, caller)
        if caller:
            scope[CALLER] = caller
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            raise HTTPException(400, "The URL holds a NUL character. Take it out.")
        limit = MAX_BODY_BYTES if caller else MAX_ANONYMOUS_BODY_BYTES
        if int(headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        return limit

    async def _bearer(self, authorization: str) -> Caller | None:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer":
            return None
        secret = secret.strip()
        if hmac.compare_digest(secret.encode("latin-1"), self._logins.token.encode()):
            return _OWNER
        return await self._core.db.read(lambda db: token_caller(db, secret))

    def _refuse_unless_allowed(self, scope: Scope, caller: Caller | None) -> None:
        access = self._access(scope)
        if caller is None and access != "public":
            raise HTTPException(401, _LOG_IN, {"WWW-Authenticate": "Bearer"})
        if access == "owner":
            raise HTTPException(403, "A scoped token cannot do this. Use the owner's token.")

    def _access(self, scope: Scope) -> Access:
        if scope["method"] == "HEAD":  # FastAPI answers it with the route for GET.
            scope = {**scope, "method": "GET"}
        for route in self._routes:
            match, found = route.matches(scope)
            if match is Match.FULL:
                return access_of(found.get("endpoint"))
        return "owner"


def _limited(receive: Receive, limit: int) -> Receive:
    """A chunked body does not say its size beforehand."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise _too_large(limit)
        return message

    return counted


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The request is over {limit:,} bytes. Send less at a time.")
