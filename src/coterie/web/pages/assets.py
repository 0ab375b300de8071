"""The style sheets, scripts and icons."""

import asyncio
import hashlib
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response

from coterie.domain.callers import public
from coterie.domain.errors import NotFound

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, bytes]:
    paths = sorted((Path(__file__).parent.parent / "static").iterdir())
    return {path.name: path.read_bytes() for path in paths if path.suffix in _TYPES}


def static_url() -> str:
    """It changes with the files, so a browser may keep them for good."""
    return f"/static/{hashlib.sha256(b''.join(_files().values())).hexdigest()[:10]}"


def router() -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get("/static/{version}/{name}")
    @public
    async def static(name: str) -> Response:
        if (data := (await asyncio.to_thread(_files)).get(name)) is None:
            raise NotFound("There is no such file. Reload the page.")
        headers = {"Cache-Control": "public, max-age=31536000, immutable"}
        return Response(data, headers=headers, media_type=_TYPES[Path(name).suffix])

    return routes
