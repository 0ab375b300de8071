"""The browser's login: a one-time link in, a cookie out."""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse

from coterie.actions.access import LOGIN_SECONDS, log_in, log_out
from coterie.actions.core import Core
from coterie.config.home import owner_token
from coterie.config.login import LINK_SECONDS, is_valid_code, signed
from coterie.domain.callers import public
from coterie.queries.access import is_logged_in

_PAGE = re.compile(r"/(?![/\\])[!-~]*")


class Logins:
    """The owner's token, and the cookies that stand for it. A new token ends them all."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._read_token()
        core.settings.on_change(self._read_token)

    def _read_token(self) -> None:
        self.token = owner_token(self._core.home, self._core.settings.environ)
        # Cookies know no ports, so two servers on one machine need two names.
        self.cookie = f"coterie_{signed(self.token, 'cookie')[:8]}"

    def digest(self, secret: str) -> str:
        return signed(self.token, f"login/{secret}")

    async def admits(self, cookies: str) -> bool:
        secret = cookie_parser(cookies).get(self.cookie)
        if not secret:
            return False
        return await self._core.db.read(lambda db: is_logged_in(db, self.digest(secret)))


def router(core: Core, logins: Logins) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get("/login")
    @public
    async def login(
        request: Request, code: str = "", page: Annotated[str, Query(alias="next")] = "/"
    ) -> Response:
        onward = RedirectResponse(page if _PAGE.fullmatch(page) else "/", 303)
        onward.headers["Cache-Control"] = "no-store"
        secret = secrets.token_urlsafe(32)
        if is_valid_code(code, logins.token, core.clock.now()) and await core.db.write(
            lambda tx: log_in(tx, code, logins.digest(secret))
        ):
            https = (core.config.http.public_url or "").startswith(f"https://{request.url.netloc}")
            secure = https or request.url.scheme == "https"
            onward.set_cookie(logins.cookie, secret, LOGIN_SECONDS, secure=secure, httponly=True)
        elif not await logins.admits(request.headers.get("cookie", "")):
            raise HTTPException(
                401,
                f"A sign-in link works once, for {LINK_SECONDS // 60} minutes. "
                "Run `coterie` for a new one.",
            )
        return onward

    @routes.post("/logout")
    async def logout(request: Request) -> Response:
        digest = logins.digest(request.cookies.get(logins.cookie, ""))
        await core.db.write(lambda tx: log_out(tx, digest))
        onward = RedirectResponse("/", 303)
        onward.delete_cookie(logins.cookie)
        return onward

    return routes
