"""Messages in, replies out: connectors, A2A, the providers' wires and the OpenAI-style API."""

import asyncio
import json
import secrets
import time
from functools import partial

from bench.large_store import call
from bench.processes import Failure
from bench.script import Order
from bench.surfaces.site import PLATFORMS, WIRES, Site, Surface, timed
from bench.workloads import all_at_once
from tests.fakes.provider import Raw

HISTORY, CLIENTS, TOKENS = 1000, 200, 200
_CHAT_PAUSE = 1.1  # Connectors keep to the platforms' one message a second.


async def _chat(name: str, site: Site) -> float:
    chat, order = site.chats[name], Order("say")

    async def reply() -> str:
        chat.say(str(order))
        while not (found := [text for text in chat.texts if order.nonce in text]):
            await asyncio.sleep(0.001)
        return found[0]

    await asyncio.sleep(_CHAT_PAUSE / 2)  # The other store's turn waits the other half.
    return await timed(reply(), f"Done {order.nonce}")


async def _a2a(site: Site) -> float:
    order = Order("say")
    message = {"messageId": order.nonce, "role": "ROLE_USER", "parts": [{"text": str(order)}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    sent = site.trial.product.request("POST", "/a2a/lead", {"A2A-Version": "1.0"}, json=body)
    return await timed(sent, order.expected())


async def _complete(site: Site, agent: str, texts: list[str], **options: bool) -> str:
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
    body = {"model": f"coterie/{agent}", "messages": messages, **options}
    return await site.trial.product.request("POST", "/v1/chat/completions", json=body)


async def _wire(wire: str, site: Site) -> float:
    site.provider.script = lambda seen: f"{seen.wire} heard {seen.last_user}"
    nonce = secrets.token_hex(6)
    return await timed(_complete(site, wire, [nonce]), f"{wire} heard {nonce}")


async def _long_request(site: Site) -> float:
    earlier, order = Order("say"), Order("say")
    texts = [f"Message {n} of {order.nonce}, in ordinary words." for n in range(HISTORY - 2)]
    texts += [str(earlier), "Done", str(order)]
    return await timed(_complete(site, "lead", texts), order.expected(earlier))


async def _streams(site: Site) -> float:
    tokens = [f"token{n} " for n in range(TOKENS)]
    choices = [{"delta": {"content": token}} for token in tokens]
    choices.append({"delta": {}, "finish_reason": "stop"})
    events = [f"data: {json.dumps({'choices': [{'index': 0} | c]})}\n\n" for c in choices]
    stream = Raw("".join([*events, "data: [DONE]\n\n"]).encode(), piece=len(events[0]))
    site.provider.script = lambda seen: stream

    async def client() -> None:
        lines = (await _complete(site, "openai", [secrets.token_hex(6)], stream=True)).splitlines()
        chunks = [json.loads(line[5:]) for line in lines if line.startswith("data: {")]
        pieces = [c["delta"].get("content") or "" for chunk in chunks for c in chunk["choices"]]
        if "".join(pieces).split() != "".join(tokens).split():
            raise Failure(f"a stream gave {''.join(pieces)!r:.200}")

    return await all_at_once(client() for _ in range(CLIENTS))


async def _card(site: Site) -> float:
    order = Order("say")

    async def finish() -> str:
        filed = await call(site.trial, "/api/cards", title=str(order), assignee="lead")
        return await site.get(f"/api/tasks/{filed['id']}?wait=60")

    return await timed(finish(), order.expected())


async def _restart(site: Site) -> float:
    site.server.kill()
    started = time.perf_counter()
    await site.start()
    await site.trial.turn(Order("say"))
    return time.perf_counter() - started


RESTART = Surface("a start after `kill -9`, to the first answer", _restart, 1)
TRAFFIC = [
    Surface("a plain turn", lambda site: site.trial.turn(Order("say")), 30),
    *(Surface(f"a turn on the strict `{w}` fake", partial(_wire, w), 15) for w in WIRES),
    *(Surface(f"{name}, message to reply", partial(_chat, name), 3) for name in PLATFORMS),
    Surface("A2A `SendMessage`", _a2a, 15),
    Surface("a card, filed to done", _card, 15),
    Surface(f"an OpenAI request with {HISTORY:,} earlier messages", _long_request, 5),
    Surface(f"{TOKENS} tokens streamed to each of {CLIENTS} clients", _streams, 1),
]
