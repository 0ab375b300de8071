"""The protocol's methods."""

import asyncio
import contextlib
import logging
import os
import secrets
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any, cast

import acp
from acp import RequestError, schema

from coterie.domain.errors import CoterieError, Invalid, NotFound
from coterie.domain.terminal import Link
from coterie.protocols.acp.editor import Editor
from coterie.protocols.acp.prompts import Block, read_prompt
from coterie.protocols.acp.session import Session

_PREFIX = "editor-"


async def serve_editor(link: Link, agent: str | None) -> None:
    """On stdin and stdout, until the editor closes them."""
    served = _Agent(link, agent)
    try:
        # The SDK answers "method not found" for each optional method that is left out.
        await acp.run_agent(cast(acp.Agent, served))
    finally:
        await asyncio.gather(*(session.close() for session in served.sessions.values()))


class _Agent:
    def __init__(self, link: Link, agent: str | None) -> None:
        self.sessions: dict[str, Session] = {}
        self._link, self._agent = link, agent
        self._has_forms = False

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities.elicitation if client_capabilities else None
        self._has_forms = elicitation is not None and elicitation.form is not None
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                session_capabilities=schema.SessionCapabilities(
                    close=schema.SessionCloseCapabilities()
                ),
            ),
            agent_info=schema.Implementation(
                name="coterie", title="Coterie", version=version("coterie")
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        session_id = f"{_PREFIX}{secrets.token_hex(8)}"
        with _as_protocol_errors():
            session, _unfinished = await self._open(session_id, cwd, mcp_servers)
        session.announce_commands()
        return schema.NewSessionResponse(session_id=session_id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _as_protocol_errors():
            # A session is stored with its first message, and an editor may load it before that.
            if not (session_id.startswith(_PREFIX) or await self._link.posts(session_id)):
                raise NotFound(f"There is no session {session_id}. Start a new one.")
            # In this order, a request that ends meanwhile is in one or both, and never in neither.
            session, unfinished = await self._open(session_id, cwd, mcp_servers)
            await session.replay(await self._link.posts(session_id), unfinished)
        session.announce_commands()
        return schema.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        with _as_protocol_errors():
            reason = await self._session(session_id).prompt(*read_prompt(prompt))
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.get(session_id):
            await session.cancel()

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        """The protocol has closing cancel the session's work."""
        with _as_protocol_errors():
            await self._session(session_id).cancel()
        del self.sessions[session_id]
        return schema.CloseSessionResponse()

    def _session(self, session_id: str) -> Session:
        if session := self.sessions.get(session_id):
            return session
        raise NotFound(f"The session {session_id} is not open. Load it, or start a new one.")

    async def _open(
        self, session_id: str, folder: str, mcp_servers: Sequence[Any] | None
    ) -> tuple[Session, tuple[str, ...]]:
        if not (os.path.isabs(folder) and await asyncio.to_thread(os.path.isdir, folder)):
            raise Invalid(f"{folder!r} is not the full path of a folder. Open one in the editor.")
        if mcp_servers:
            logging.getLogger(__name__).warning(
                "The editor's MCP servers are not used. Add them to `mcp_servers` in config.yaml."
            )
        if earlier := self.sessions.pop(session_id, None):
            await earlier.close()
        overview = await self._link.overview(session_id, folder, self._agent)
        editor = Editor(self._client, session_id, overview.workspace, self._has_forms)
        self.sessions[session_id] = Session(self._link, editor, folder, self._agent)
        return self.sessions[session_id], overview.unfinished


@contextlib.contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except CoterieError as error:
        kind = RequestError.invalid_params if isinstance(error, Invalid | NotFound) else None
        raise RequestError((kind or RequestError.internal_error)().code, str(error)) from None
