"""What an editor is shown and asked in one session."""

import os
from dataclasses import dataclass
from typing import Any

from acp import Client, schema

from coterie.domain.approvals import Scope
from coterie.domain.entries import ToolCall
from coterie.domain.markdown import fenced
from coterie.domain.terminal import Ask
from coterie.queries.steps import arguments_of, gist_of

_KINDS: dict[str, schema.ToolKind] = {
    "read_file": "read",
    "read_output": "read",
    "write_file": "edit",
    "edit_file": "edit",
    "shell": "execute",
    "grep": "search",
    "glob": "search",
    "web_search": "search",
    "web_fetch": "fetch",
    "delegate": "think",
}
SCOPES: dict[str, Scope] = {"once": "once", "request": "request", "always": "always"}
_OPTIONS: dict[str, tuple[str, schema.PermissionOptionKind]] = {
    "once": ("Allow once", "allow_once"),
    "request": ("Allow for this request", "allow_always"),
    "always": ("Always allow", "allow_always"),
    "decline": ("Decline", "reject_once"),
}


@dataclass(frozen=True)
class Editor:
    client: Client
    session: str
    workspace: str
    has_forms: bool

    async def send(self, update: Any) -> None:
        await self.client.session_update(session_id=self.session, update=update)

    async def say(self, text: str) -> None:
        if text:
            await self.send(schema.AgentMessageChunk(content=_text(text)))

    async def think(self, text: str) -> None:
        if text:
            await self.send(schema.AgentThoughtChunk(content=_text(text)))

    async def echo(self, text: str) -> None:
        await self.send(schema.UserMessageChunk(content=_text(text)))

    async def start_call(self, call_id: str, call: ToolCall) -> None:
        arguments = arguments_of(call)
        start = schema.ToolCallStart(
            tool_call_id=call_id,
            title=f"{call.name} {gist_of(arguments)}".strip(),
            kind=_KINDS.get(call.name, "other"),
            status="pending",
            raw_input=arguments,
        )
        if start.kind in ("read", "edit") and isinstance(path := arguments.get("path"), str):
            path = os.path.join(self.workspace, os.path.expanduser(path))
            start.locations = [schema.ToolCallLocation(path=path)]
            old, new = arguments.get("old"), arguments.get("new", arguments.get("content"))
            if isinstance(new, str) and isinstance(old, str | None):
                diff = schema.FileEditToolCallContent(path=path, old_text=old, new_text=new)
                start.content = [diff]
        await self.send(start)

    async def start_work(self, call_id: str, title: str) -> None:
        await self.send(schema.ToolCallStart(tool_call_id=call_id, title=title, kind="think"))

    async def update_call(
        self, call_id: str, status: schema.ToolCallStatus, text: str = ""
    ) -> None:
        update = schema.ToolCallProgress(tool_call_id=call_id, status=status)
        if text:
            # Output is no Markdown, and a link or an image in it must not be followed.
            update.content = [_content(fenced(text))]
        await self.send(update)

    async def permission(self, call_id: str, ask: Ask) -> str | None:
        """The chosen option's id, or None if the person cancelled the turn."""
        options = [
            schema.PermissionOption(option_id=option, name=name, kind=kind)
            for option, (name, kind) in _OPTIONS.items()
            if ask.savable or kind != "allow_always"
        ]
        call = schema.ToolCallUpdate(tool_call_id=call_id, content=[_content(ask.text)])
        response = await self.client.request_permission(
            session_id=self.session, tool_call=call, options=options
        )
        chosen = response.outcome
        return chosen.option_id if isinstance(chosen, schema.AllowedOutcome) else None

    async def form(self, ask: Ask) -> str:
        """The answer, or "" if the person gave none."""
        field = schema.ElicitationStringPropertySchema
        fields: dict[str, Any] = {"answer": field(type="string", title="Your answer")}
        if ask.options:
            fields = {"option": field(type="string", title="Choose", enum=[*ask.options]), **fields}
        mode = schema.ElicitationFormSessionMode(
            session_id=self.session,
            requested_schema=schema.ElicitationSchema(type="object", properties=fields),
        )
        response = await self.client.create_elicitation(message=ask.text, mode=mode)
        if not isinstance(response, schema.AcceptElicitationResponse):
            return ""
        given = (str((response.content or {}).get(name) or "").strip() for name in fields)
        return "\n".join(filter(None, given))


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def _content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=_text(text))
