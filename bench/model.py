"""The scripted OpenAI-style model server: `python -m bench.model PORT PRODUCT`."""

import asyncio
import sys
import time
from typing import Any

import msgspec
import uvloop
from aiohttp import web

from bench import script


class Completion(msgspec.Struct):
    model: str
    messages: list[msgspec.Raw]  # left undecoded until the script needs one
    stream: bool = False


class Model:
    def __init__(self, product: str) -> None:
        self.dialect = script.DIALECTS[product]
        self.first_request_bytes: int | None = None
        self.crash_steps: list[tuple[str, int, float]] = []
        self.holding = True

    async def handle(self, request: web.BaseRequest) -> web.Response:
        match request.path:
            case "/v1/chat/completions":
                return await self.complete(await request.content.read())
            case "/release":
                self.holding = False
            case "/seen":
                pass
            case _:
                return web.Response(status=404)
        return web.json_response(
            {"first_request_bytes": self.first_request_bytes, "crash_steps": self.crash_steps}
        )

    async def complete(self, body: bytes) -> web.Response:
        request = msgspec.json.decode(body, type=Completion)
        found = script.progress(map(msgspec.json.decode, reversed(request.messages)))
        if order := found.order:
            self.first_request_bytes = self.first_request_bytes or len(body)
            if order.kind == "slow":
                await asyncio.sleep(script.SLOW_SECONDS)
            elif order.kind in ("crash", "held"):
                step = len(found.results)
                self.crash_steps.append((order.kind, step, time.monotonic()))
                while self.holding and (order.kind, step) == ("held", order.count):
                    await asyncio.sleep(0.05)
        return respond(request, script.reply(self.dialect, found), len(body) // 4)


def respond(request: Completion, reply: str | list[script.Call], tokens: int) -> web.Response:
    serial = time.monotonic_ns()
    message: dict[str, Any] = {"role": "assistant", "content": reply}
    finish = "stop"
    if isinstance(reply, list):
        calls = [
            {
                "index": index,
                "id": f"call_{serial}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": msgspec.json.encode(arguments).decode()},
            }
            for index, (name, arguments) in enumerate(reply)
        ]
        message |= {"content": None, "tool_calls": calls}
        finish = "tool_calls"
    head = {"id": f"chatcmpl-{serial}", "created": int(time.time()), "model": request.model}
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
    if not request.stream:
        choice = {"index": 0, "message": message, "finish_reason": finish}
        whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return web.Response(body=msgspec.json.encode(whole), content_type="application/json")
    head["object"] = "chat.completion.chunk"
    chunks = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    events = b"".join(b"data: %s\n\n" % msgspec.json.encode(head | chunk) for chunk in chunks)
    return web.Response(body=events + b"data: [DONE]\n\n", content_type="text/event-stream")


async def serve(port: int, product: str) -> None:
    handler = web.Server(Model(product).handle, access_log=None)
    server = await asyncio.get_running_loop().create_server(
        handler, "127.0.0.1", port, backlog=2048
    )
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2]))
