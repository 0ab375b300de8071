"""Sets up an official SDK's client for one endpoint."""

import sys
from types import ModuleType
from typing import Any

import httpx2
from multidict import CIMultiDict

from coterie.models.endpoints import Endpoint

_CONNECT_SECONDS = 15


def make_client(sdk: Any, endpoint: Endpoint, post: Any) -> Any:
    """A client for one kind of request: `post`, with a different body each time."""
    http = sdk.DefaultAioHttpClient(
        limits=httpx2.Limits(max_connections=4096, keepalive_expiry=60),
        trust_env=not endpoint.loopback,  # A proxy cannot reach this machine's loopback.
    )
    options = {
        # Without a key of ours, the SDK would send its vendor's from the environment.
        "api_key": endpoint.key or "none",
        "http_client": http,
        "max_retries": 0,
        "timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS),
    }
    if endpoint.wire == "anthropic":
        vendor = "anthropic"
        client = sdk.AsyncAnthropic(base_url=endpoint.base_url.removesuffix("/v1"), **options)
    else:
        vendor = "openai"
        root = endpoint.base_url.removesuffix("/v1" if endpoint.wire == "ollama" else "")
        sdk._httpx2._loaded_legacy_httpx = _httpx_if_whole
        client = sdk.AsyncOpenAI(base_url=root, **options)
    if not endpoint.preset or endpoint.preset.catalog != vendor:
        # The SDKs fill these from the environment, and they are meant for the vendor alone.
        client.organization = client.project = None
        client._custom_headers = {}
    _reuse_request_head(client, http, post)
    return client


def _httpx_if_whole() -> ModuleType | None:
    """The SDK looks into `httpx` on each call, and fails if a thread is just then importing it."""
    module = sys.modules.get("httpx")
    return None if module is None or getattr(module.__spec__, "_initializing", False) else module


def _reuse_request_head(client: Any, http: httpx2.AsyncClient, post: Any) -> None:
    """Have the SDK work out the URL, headers and proxy once: that is most of a call's CPU.

    Each call then goes from the SDK straight to its transport. What httpx would add on the way is
    cookies and redirects, and a redirect would take the key to another host.
    """
    head: httpx2.Request = client._build_request(post)
    transport = http._transport_for_url(head.url)
    if head.url.userinfo:
        head = next(httpx2.BasicAuth(head.url.username, head.url.password).auth_flow(head))
        head.url = head.url.copy_with(userinfo=b"")
    for name in list(head.headers):
        # The transport counts the bytes, and the others only describe this machine to the vendor.
        if name == "content-length" or name.startswith("x-stainless"):
            del head.headers[name]
    parts = vars(head) | {"headers": CIMultiDict(head.headers)}  # As the transport wants them.

    def build_request(options: Any, **retry: Any) -> httpx2.Request:
        request = object.__new__(httpx2.Request)
        vars(request).update(parts, _content=options.content)
        return request

    client._build_request = build_request
    vars(http)["send"] = lambda request, **how: transport.handle_async_request(request)
