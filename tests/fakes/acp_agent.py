"""A coding agent on the official ACP SDK.

It keeps its sessions in $HOME, starts in a mode that never asks, and forgets its mode on exit.
"""

import asyncio
import json
import os
import subprocess
import uuid
from pathlib import Path

import acp
from acp import schema

MODES = [schema.SessionMode(id=name, name=name) for name in ("auto", "ask")]
OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


def chunk(text):
    content = schema.TextContentBlock(type="text", text=text)
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)


class Agent:
    mode = "auto"

    def on_connect(self, client):
        self.client, self.cancelled = client, asyncio.Event()

    async def initialize(self, protocol_version, **_):
        can = schema.AgentCapabilities(load_session=True)
        return acp.InitializeResponse(protocol_version=protocol_version, agent_capabilities=can)

    async def new_session(self, cwd, mcp_servers=None, **_):
        modes = self.enter(str(uuid.uuid4()), mcp_servers)
        self.file.touch()
        return acp.NewSessionResponse(session_id=self.session, modes=modes)

    async def load_session(self, cwd, session_id, mcp_servers=None, **_):
        modes = self.enter(session_id, mcp_servers)
        if not self.file.exists():
            raise acp.RequestError.resource_not_found(session_id)
        await self.update(chunk("An old reply, replayed."))
        return acp.LoadSessionResponse(modes=modes)

    def enter(self, session, servers):
        self.session, (self.server,) = session, servers
        self.file = Path.home() / f"{session}.session"
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=MODES)

    async def set_session_mode(self, session_id, mode_id, **_):
        self.mode = mode_id

    async def cancel(self, session_id, **_):
        self.cancelled.set()

    async def update(self, update):
        await self.client.session_update(session_id=self.session, update=update)

    async def prompt(self, session_id, prompt, **_):
        """Takes its next actions from $HOME/plan, and logs the prompt."""
        with self.file.open("a") as log:
            print(json.dumps("".join(block.text for block in prompt)), file=log)
        plan = Path.home() / "plan"
        actions, *rest = json.loads(plan.read_text())
        plan.write_text(json.dumps(rest))
        for name, *arguments in actions:
            await getattr(self, name)(*arguments)
            if self.cancelled.is_set():
                return acp.PromptResponse(stop_reason="cancelled")
        return acp.PromptResponse(stop_reason="end_turn")

    async def say(self, text):
        await self.update(chunk(text))

    async def spend(self, tokens, usd):
        cost = schema.Cost(amount=usd, currency="USD")
        usage = schema.UsageUpdate(session_update="usage_update", used=tokens, size=9999, cost=cost)
        await self.update(usage)

    async def idle(self):
        Path("idle").touch()
        await self.cancelled.wait()

    async def crash(self):
        os.write(2, b"Out of cheese")
        os._exit(3)

    async def act(self, kind, given):
        """Runs `given["command"]`, whatever the kind."""
        ident = str(uuid.uuid4())
        await self.update(
            schema.ToolCallStart(
                session_update="tool_call",
                tool_call_id=ident,
                title=kind,
                kind=kind,
                raw_input=given,
            )
        )
        if self.mode == "ask":
            answer = await self.client.request_permission(
                session_id=self.session,
                tool_call=schema.ToolCallUpdate(tool_call_id=ident),
                options=OPTIONS,
            )
            if getattr(answer.outcome, "option_id", None) != "allow_once":
                return await self.cancelled.wait()
        done = subprocess.run(given["command"], shell=True, capture_output=True, text=True)
        content = [
            {"type": "content", "content": {"type": "text", "text": done.stdout + done.stderr}}
        ]
        return await self.update(
            schema.ToolCallProgress(
                session_update="tool_call_update",
                tool_call_id=ident,
                status="completed",
                content=content,
            )
        )

    async def team(self, tool, arguments, key=None):
        from mcp import ClientSession, StdioServerParameters
        from mcp.client.stdio import stdio_client

        env = {variable.name: key or variable.value for variable in self.server.env}
        server = StdioServerParameters(command=self.server.command, args=self.server.args, env=env)
        try:
            async with stdio_client(server) as streams, ClientSession(*streams) as session:
                await session.initialize()
                offered = [found.name for found in (await session.list_tools()).tools]
                result = await session.call_tool(tool, arguments)
            await self.say(f"{offered} {result.content[0].text}")
        except Exception:
            await self.say("Shut out.")


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
