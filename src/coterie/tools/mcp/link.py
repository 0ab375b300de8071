"""One connection to an MCP server. The only module that imports the SDK."""

import asyncio
import base64
import contextlib
import mimetypes
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import TextIO

import httpx2
import mcp_types as types
import msgspec
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from coterie.domain.files import File
from coterie.domain.tools import Arguments, Output
from coterie.tools.mcp.catalog import Launch, NotSent, RemoteTool

MAX_TOOLS = 5_000
_MAX_EVENT_BYTES = 32_000_000
_STDERR_BYTES = 600
_UNKNOWN = "The call may or may not have taken effect; check before repeating it."


class Link:
    """`changed` is called when the tools should be listed again, or the connection has ended."""

    _client: Client

    def __init__(self, launch: Launch, changed: Callable[[], None]):
        self.broken = False
        self._launch = launch
        self._changed = changed
        self._stderr = b""
        self._status = 0

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        settings = self._launch.settings
        async with contextlib.AsyncExitStack() as stack:
            log = None
            if settings.url:
                # Building it reads the certificate store.
                http = await stack.enter_async_context(await asyncio.to_thread(self._http))
                transport = streamable_http_client(
                    settings.url,
                    http_client=http,
                    keep_open_on_network_error=True,
                    max_sse_event_size=_MAX_EVENT_BYTES,
                )
            else:
                log = stack.enter_context(self._stderr_pipe())
                transport = stdio_client(self._process(), errlog=log)
            client = Client(
                transport,
                read_timeout_seconds=settings.timeout,
                message_handler=self._notified,
                validate_tool_results=False,  # The call has happened: its result must not be lost.
                cache=None,
            )
            self._client = await stack.enter_async_context(client)
            if log:
                log.close()  # Now the pipe ends when the server does.
            yield

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    async def list_tools(self) -> list[RemoteTool]:
        tools: list[types.Tool] = []
        cursor = None
        async with asyncio.timeout(self._launch.settings.timeout):
            while self._client.server_capabilities.tools is not None:
                page = await self._client.list_tools(cursor=cursor)
                tools += page.tools
                if len(tools) > MAX_TOOLS:
                    raise ValueError(f"It lists more than {MAX_TOOLS} tools")
                if not (cursor := page.next_cursor):
                    break
        return [
            RemoteTool(
                tool.name,
                tool.description or tool.title or "",
                tool.input_schema,
                bool(tool.annotations and tool.annotations.read_only_hint),
            )
            for tool in tools
        ]

    async def call(self, name: str, arguments: Arguments) -> Output:
        try:
            return _output(await self._client.call_tool(name, dict(arguments)))
        except SessionNotFoundError:
            self._break()
            raise NotSent from None
        except ConnectionClosedError as error:
            self._break()
            if isinstance(error.__cause__, httpx2.ConnectError):
                raise NotSent from None
            text = f"The connection to the server was lost. {_UNKNOWN}"
        except RequestTimeoutError:
            self._changed()  # Listing tells a slow tool from a server that hangs.
            text = f"No answer in {self._launch.settings.timeout:g} seconds. {_UNKNOWN}"
        except MCPError as error:
            text = f"The server answered with an error: {error}"
        except (RuntimeError, ValueError) as error:
            text = f"The server's answer cannot be used: {str(error)[:600]}\n{_UNKNOWN}"
        return Output(text, error=True, outside=True)

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._status in (401, 403):
            return f"It answered HTTP {self._status}. Check the secret that token_env names."
        return f"{str(error) or type(error).__name__}\n{self._stderr.decode(errors='replace')}"

    def _http(self) -> httpx2.AsyncClient:
        async def remember(response: httpx2.Response) -> None:
            self._status = response.status_code

        token = self._launch.secrets.get(self._launch.settings.token_env or "")
        return httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [remember]},
        )

    def _process(self) -> StdioServerParameters:
        settings = self._launch.settings
        keeper = str(Path(__file__).with_name("keeper.py"))
        command = os.path.expanduser(settings.command or "")
        named = {name: self._launch.secrets[name] for name in settings.pass_env}
        # The SDK adds only HOME, LOGNAME, PATH, SHELL, TERM and USER to this environment.
        return StdioServerParameters(
            command=sys.executable,
            args=["-I", "-S", keeper, str(os.getpid()), command, *settings.args],
            env={**settings.env, **named},
            # Not Coterie's current folder: an agent may write there, and npx would run its files.
            cwd=Path.home(),
        )

    @contextlib.contextmanager
    def _stderr_pipe(self) -> Iterator[TextIO]:
        loop = asyncio.get_running_loop()
        reading, writing = os.pipe()
        os.set_blocking(reading, False)

        def drain() -> None:
            with contextlib.suppress(BlockingIOError):
                if chunk := os.read(reading, 65_536):
                    self._stderr = (self._stderr + chunk)[-_STDERR_BYTES:]
                else:
                    loop.remove_reader(reading)
                    self._break()

        loop.add_reader(reading, drain)
        try:
            with open(writing, "w") as log:
                yield log
        finally:
            drain()
            loop.remove_reader(reading)
            os.close(reading)

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed()

    def _break(self) -> None:
        self.broken = True
        self._changed()


def _output(result: types.CallToolResult) -> Output:
    texts: list[str] = []
    files: list[File] = []

    def attach(media_type: str, encoded: str) -> None:
        name = f"result-{len(files) + 1}{mimetypes.guess_extension(media_type) or ''}"
        files.append(File(name, media_type, base64.b64decode(encoded)))

    for block in result.content:
        if isinstance(block, types.TextContent):
            texts.append(block.text)
        elif isinstance(block, types.ImageContent | types.AudioContent):
            attach(block.mime_type, block.data)
        elif isinstance(block, types.ResourceLink):
            texts.append(f"{block.name}: {block.uri}")
        elif isinstance(resource := block.resource, types.TextResourceContents):
            texts.append(f"{resource.uri}\n{resource.text}")
        else:
            attach(resource.mime_type or "application/octet-stream", resource.blob)
    if not texts and result.structured_content is not None:
        texts.append(msgspec.json.encode(result.structured_content).decode())
    text = "\n".join(texts or (file.name for file in files)) or "(No output.)"
    return Output(text, error=result.is_error, files=tuple(files), outside=True)
