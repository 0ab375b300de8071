"""Talking to a server with the official A2A client, and joining two servers."""

import contextlib
import uuid

import httpx2
from a2a import types as a2a
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory

from coterie.actions.access import create_token
from coterie.config.edit import Secret, Set, edit
from tests.support.server import bearer

State = a2a.TaskState


async def token_for(team, name, *agents):
    core = team.core
    return await core.db.write(lambda tx: create_token(tx, core.config, name, agents or ["lead"]))


async def join(home, away, name="lab", path="/a2a"):
    """Make `away` a peer of `home`."""
    token, variable = await token_for(away, "home"), f"{name.upper()}_TOKEN"
    peer = {"url": away.url + path, "token_env": variable}
    await edit(home.core.settings, Secret(variable, token), Set(("a2a", "peers", name), peer))


def message(text, *parts, **fields):
    fields = {"message_id": uuid.uuid4().hex, "role": a2a.Role.ROLE_USER} | fields
    return a2a.Message(parts=[a2a.Part(text=text), *parts], **fields)


def answer_of(task):
    return [artifact.parts[0].text for artifact in task.artifacts]


class Visitor:
    def __init__(self, http, card, binding):
        def client(streaming):
            config = ClientConfig(
                streaming=streaming, httpx_client=http, supported_protocol_bindings=[binding]
            )
            return ClientFactory(config).create(card)

        self.card, self.client, self.streaming = card, client(False), client(True)

    async def send(self, sent, **configuration):
        sent = message(sent) if isinstance(sent, str) else sent
        request = a2a.SendMessageRequest(message=sent, configuration=configuration)
        (reply,) = [each async for each in self.client.send_message(request)]
        return reply.task

    def stream(self, text):
        return self.streaming.send_message(a2a.SendMessageRequest(message=message(text)))

    def subscribe(self, task_id):
        return self.streaming.subscribe(a2a.SubscribeToTaskRequest(id=task_id))

    async def get(self, task_id):
        return await self.client.get_task(a2a.GetTaskRequest(id=task_id))

    async def cancel(self, task_id):
        return await self.client.cancel_task(a2a.CancelTaskRequest(id=task_id))

    async def list(self, **fields):
        return await self.client.list_tasks(a2a.ListTasksRequest(**fields))


@contextlib.asynccontextmanager
async def visiting(url, token, version="1.0", binding="JSONRPC"):
    async with httpx2.AsyncClient(headers=bearer(token), timeout=90) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        chosen = [each for each in card.supported_interfaces if each.protocol_version == version]
        del card.supported_interfaces[:]
        card.supported_interfaces.extend(chosen)
        yield Visitor(http, card, binding)
