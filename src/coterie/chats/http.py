"""HTTP for connectors, with each failure sorted by whether the request can have arrived."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from coterie.chats.connector import MAX_FILE_BYTES, NotSent, Refused, Unconfirmed
from coterie.domain.files import File

Json = dict[str, Any]


def new_session() -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=300, sock_connect=15, sock_read=60)
    return aiohttp.ClientSession(timeout=timeout, trust_env=True)


@contextmanager
def reaching(platform: str) -> Iterator[None]:
    # Only the error's type is shown: its text can hold a URL, and Telegram's hold the token.
    try:
        yield
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise NotSent(f"Cannot connect to {platform} ({type(error).__name__}).") from None
    except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
        raise Unconfirmed(f"{platform} did not answer ({type(error).__name__}).") from None


@contextmanager
def preparing() -> Iterator[None]:
    """For the steps before the one that posts: whatever became of them, nothing was posted."""
    try:
        yield
    except Unconfirmed as error:
        raise NotSent(str(error)) from None


async def json_of(response: aiohttp.ClientResponse) -> Json:
    """The body, or an empty object if it is something else, such as a proxy's error page."""
    try:
        return msgspec.json.decode(await response.read(), type=Json)
    except msgspec.DecodeError:
        return {}


def form(fields: Mapping[str, object], name: str, file: File) -> aiohttp.FormData:
    data = aiohttp.FormData({key: str(value) for key, value in fields.items()}, quote_fields=False)
    filename = " ".join(file.name.split())  # A line break would end the header.
    data.add_field(name, file.data, filename=filename, content_type=file.media_type)
    return data


def check_host(url: str, host: str, base_url: str) -> None:
    """A token follows a file's URL only to the platform's file host, or to the API's own."""
    given = urlsplit(url)[:2]
    if given not in (("https", host), urlsplit(base_url)[:2]):
        raise Refused(f"The file is on {given[1]}, which is not the platform's own host.")


async def fetch_file(
    session: aiohttp.ClientSession, platform: str, url: str, token: str | None = None
) -> bytes:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with reaching(platform):
        async with session.get(url, headers=headers, allow_redirects=False) as response:
            if response.status != 200:
                passing = response.status == 429 or response.status >= 500
                raise (NotSent if passing else Refused)(f"{platform} answered {response.status}.")
            data = bytearray()
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    raise Refused(f"It is larger than {MAX_FILE_BYTES >> 20} MiB.")
            return bytes(data)
