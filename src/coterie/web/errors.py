"""Every failure as one JSON shape, which is also OpenAI's."""

import logging
from collections.abc import Mapping

from fastapi.exceptions import RequestValidationError
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from coterie.domain import errors
from coterie.web.replies import reply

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


async def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, errors.CoterieError):
        return failure(status_of(error), str(error))
    if isinstance(error, HTTPException):
        return failure(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        wrong = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:5]]
        return failure(400, f"{' '.join(wrong)} /openapi.json describes the request.")
    logging.getLogger(__name__).error("%s %s", request.method, request.url.path, exc_info=error)
    return failure(500, "Coterie met an error of its own. The server's log has the details.")
