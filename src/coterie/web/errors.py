"""Every failure as one JSON shape, which is also OpenAI's."""

import logging
from collections.abc import Awaitable, Callable, Mapping

from fastapi.exceptions import RequestValidationError
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match

from coterie.domain import errors
from coterie.web.replies import reply

ErrorPage = Callable[[Request, int, str], Awaitable[Response]]

_STATUS: Mapping[type[Exception], int] = {
    errors.Invalid: 400,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}
_TYPE = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    429: "rate_limit_error",
    500: "server_error",
    503: "unavailable_error",
}


class Problem(Struct):
    message: str
    type: str
    param: str | None
    code: str | None


class Failure(Struct):
    error: Problem


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    kind = _TYPE.get(status, "invalid_request_error")
    # Only these two promise that nothing was accepted. OpenAI's clients also retry 409 and 500.
    retry = {"Retry-After": "1"} if status in (429, 503) else {"X-Should-Retry": "false"}
    message = message.encode(errors="backslashreplace").decode()
    return reply(Failure(Problem(message, kind, None, None)), status, {**retry, **(headers or {})})


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 400)


async def explain(
    request: Request, error: Exception, error_page: ErrorPage | None = None
) -> Response:
    """A browser that came for a page gets one."""
    status, message = _diagnose(request, error)
    headers = error.headers if isinstance(error, HTTPException) else None
    if status == 405:
        headers = {"Allow": _allowed(request)}
    if error_page and request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        page = await error_page(request, status, message)
        page.headers.update(headers or {})
        return page
    return failure(status, message, headers)


def _allowed(request: Request) -> str:
    """Starlette names only the methods of the first route with this path."""
    routes = (r for r in request.app.routes if r.matches(request.scope)[0] is Match.PARTIAL)
    methods = {method for route in routes for method in route.methods} or {"GET"}  # Static files.
    return ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))


def _diagnose(request: Request, error: Exception) -> tuple[int, str]:
    if isinstance(error, errors.CoterieError):
        return status_of(error), str(error)
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        wrong = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:5]]
        return 400, f"{' '.join(wrong)} /openapi.json describes the request."
    logging.getLogger(__name__).error(
        "%s %s", request.method, request.scope["path"], exc_info=error
    )
    return 500, "Coterie met an error of its own. The server's log has the details."
