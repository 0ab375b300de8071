"""A remote agent that is not Coterie: the official SDK's own server, on loopback."""

import contextlib

from a2a import types as a2a
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

from coterie.app.listening import listen_on, serving, url_of


class Agent(AgentExecutor):
    """`script(text, updater)` does the work, or is None to answer with a plain message."""

    def __init__(self, script):
        self.script, self.heard, self.url = script, [], None
        self.drop_replies, self.before_reply, self.cancelled = False, None, []

    async def execute(self, context, event_queue):
        self.heard.append(text := context.get_user_input())
        if self.script is None:
            reply = a2a.Message(message_id="r", role="ROLE_AGENT", parts=[{"text": f"Re: {text}"}])
            return await event_queue.enqueue_event(reply)
        if context.current_task is None:
            status = {"state": "TASK_STATE_SUBMITTED"}
            task = a2a.Task(id=context.task_id, context_id=context.context_id, status=status)
            await event_queue.enqueue_event(task)
        return await self.script(
            text, TaskUpdater(event_queue, context.task_id, context.context_id)
        )

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@contextlib.asynccontextmanager
async def remote_agent(script=None, version="1.0", binding="JSONRPC"):
    agent = Agent(script)
    with listen_on("127.0.0.1:0") as listener:
        agent.url = url_of(listener)
        interface = {"url": agent.url, "protocol_binding": binding, "protocol_version": version}
        card = a2a.AgentCard(
            name="Abacus",
            description="Does sums",
            version="1",
            supported_interfaces=[interface],
            capabilities={},
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[{"id": "add", "name": "Add", "description": "Adds up", "tags": ["sums"]}],
        )
        handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
        legacy = version == "0.3"
        routes = [
            *create_agent_card_routes(card),
            *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=legacy),
            *create_rest_routes(handler, enable_v0_3_compat=legacy),
        ]
        inner = Starlette(routes=routes)

        async def app(scope, receive, send):
            async def as_a_gateway(event):
                if scope["method"] == "POST" and "status" in event:
                    if agent.before_reply:
                        await agent.before_reply()
                    if agent.drop_replies:
                        event["status"] = 504
                await send(event)

            await inner(scope, receive, as_a_gateway)

        async with serving(app, listener):
            yield agent
