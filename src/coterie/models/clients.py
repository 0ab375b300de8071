"""Sets up an official SDK's client for one endpoint."""

import sys
from types import ModuleType
from typing import Any

import httpx2

from coterie.models.endpoints import Endpoint

_CONNECT_SECONDS = 15


def make_client(sdk: Any, endpoint: Endpoint) -> Any:
    http = sdk.DefaultAioHttpClient(
        limits=httpx2.Limits(max_connections=4096, keepalive_expiry=60),
        follow_redirects=False,  # A redirect would take the key to another host.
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
    _reuse_request_head(client)
    return client


def _httpx_if_whole() -> ModuleType | None:
    """The SDK looks into `httpx` on each call, and fails if a thread is just then importing it."""
    module = sys.modules.get("httpx")
    return None if module is None or getattr(module.__spec__, "_initializing", False) else module


def _reuse_request_head(client: Any) -> None:
    """Have the SDK work out each path's URL and headers once: that is most of a call's CPU.

    The headers that only describe this machine to the vendor are left out.
    """
    build = client._build_request
    heads: dict[str, httpx2.Request] = {}

    def build_request(options: Any, **retry: Any) -> httpx2.Request:
        if (head := heads.get(options.url)) is None:
            head = heads[options.url] = build(options, **retry)
            for name in list(head.headers):
                if name == "content-length" or name.startswith("x-stainless"):
                    del head.headers[name]
        return httpx2.Request(
            head.method,
            head.url,
            headers=head.headers,
            content=options.content,
            extensions=head.extensions,
        )

    client._build_request = build_request
