"""One guarded GET, within limits of size and time."""

import asyncio
from dataclasses import dataclass
from urllib.parse import urljoin

import aiohttp

from coterie.domain.tools import ToolError
from coterie.tools.web.client import guarded_session
from coterie.tools.web.errors import RemoteError
from coterie.tools.web.guard import AddressGuard
from coterie.tools.web.urls import web_url

MAX_BYTES = 20_000_000
_MAX_REDIRECTS = 10
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Coterie)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}


@dataclass(frozen=True)
class Download:
    url: str
    status: int
    media_type: str
    content_type: str
    body: bytes


async def download(url: str, guard: AddressGuard, seconds: float) -> Download:
    redirects = 0
    try:
        async with asyncio.timeout(seconds), guarded_session(guard) as session:
            while redirects <= _MAX_REDIRECTS:
                async with session.get(url, headers=_HEADERS, allow_redirects=False) as response:
                    location = response.headers.get("Location")
                    if response.status not in (301, 302, 303, 307, 308) or not location:
                        return await _read(url, response)
                redirects += 1
                url = web_url(urljoin(url, location))
    except TimeoutError:
        raise ToolError(f"The site did not finish answering in {seconds:g} seconds.") from None
    except ToolError as error:
        if redirects:
            raise RemoteError(f"After a redirect: {error}") from None
        raise
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise RemoteError(f"Could not fetch {url}: {error}") from None
    raise ToolError(f"The site redirected more than {_MAX_REDIRECTS} times.")


async def _read(url: str, response: aiohttp.ClientResponse) -> Download:
    too_big = ToolError(f"The document is larger than {MAX_BYTES // 1_000_000} MB.")
    if (response.content_length or 0) > MAX_BYTES:
        raise too_big
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_BYTES:
            raise too_big
    content_type = response.headers.get("Content-Type", "")
    return Download(url, response.status, response.content_type, content_type, bytes(body))
