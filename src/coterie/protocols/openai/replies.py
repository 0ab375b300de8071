"""Answers in the shapes of Chat Completions and Responses, whole and streamed."""

import itertools
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import msgspec

from coterie.domain.tasks import Ending
from coterie.protocols.openai.exchanges import Exchange, Result
from coterie.protocols.openai.requests import ResponseRequest
from coterie.queries.usage import Spent

Json = dict[str, Any]


def problem(exchange: Exchange, result: Result) -> Json | None:
    outcome = result.outcome
    if outcome.ending is Ending.ANSWERED:
        return None
    message = f"Task {exchange.task_id} is {outcome.status}. {outcome.error}"
    return {"message": message, "type": "task_error", "param": None, "code": outcome.ending}


def completion(exchange: Exchange, result: Result) -> Json:
    message = {"role": "assistant", "content": result.outcome.text, "refusal": None}
    choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
    return _chat(exchange, "chat.completion", [choice]) | {"usage": _chat_usage(result.spent)}


async def completion_chunks(
    with_usage: bool, exchange: Exchange, pieces: AsyncIterator[str | Result]
) -> AsyncGenerator[bytes]:
    def chunk(delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish, "logprobs": None}
        return _data(_chat(exchange, "chat.completion.chunk", [choice]))

    yield chunk({"role": "assistant", "content": ""})
    async for piece in pieces:
        if isinstance(piece, str):
            yield chunk({"content": piece})
        elif error := problem(exchange, piece):
            yield _data({"error": error})
        else:
            yield chunk({}, "stop")
            if with_usage:
                usage = {"usage": _chat_usage(piece.spent)}
                yield _data(_chat(exchange, "chat.completion.chunk", []) | usage)
    yield b"data: [DONE]\n\n"


def response(exchange: Exchange, request: ResponseRequest, text: str, spent: Spent) -> Json:
    usage = {
        "input_tokens": spent.tokens - spent.output_tokens,
        "input_tokens_details": {
            "cached_tokens": spent.cache_read_tokens,
            "cache_write_tokens": spent.cache_write_tokens,
        },
        "output_tokens": spent.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": spent.tokens,
    }
    done = {"status": "completed", "output": [_item(exchange, text)], "usage": usage}
    return _in_progress(exchange, request) | done


async def response_events(
    request: ResponseRequest, exchange: Exchange, pieces: AsyncIterator[str | Result]
) -> AsyncGenerator[bytes]:
    numbers = itertools.count()

    def event(kind: str, **fields: Any) -> bytes:
        name = f"response.{kind}"
        body = {"type": name, "sequence_number": next(numbers), **fields}
        return f"event: {name}\n".encode() + _data(body)

    started = _in_progress(exchange, request)
    item = _item(exchange, "") | {"status": "in_progress", "content": []}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    yield event("created", response=started)
    yield event("in_progress", response=started)
    yield event("output_item.added", output_index=0, item=item)
    yield event("content_part.added", **place, part=_part(""))
    sent = []
    async for piece in pieces:
        if isinstance(piece, str):
            sent.append(piece)
            yield event("output_text.delta", **place, delta=piece, logprobs=[])
        elif error := problem(exchange, piece):
            failed = {"code": "server_error", "message": error["message"]}
            yield event("failed", response=started | {"status": "failed", "error": failed})
        else:
            text = "".join(sent)
            yield event("output_text.done", **place, text=text, logprobs=[])
            yield event("content_part.done", **place, part=_part(text))
            yield event("output_item.done", output_index=0, item=_item(exchange, text))
            yield event("completed", response=response(exchange, request, text, piece.spent))


def _chat(exchange: Exchange, kind: str, choices: list[Json]) -> Json:
    return {
        "id": f"chatcmpl-{exchange.id}",
        "object": kind,
        "created": exchange.created,
        "model": exchange.model,
        "choices": choices,
    }


def _chat_usage(spent: Spent) -> Json:
    return {
        "prompt_tokens": spent.tokens - spent.output_tokens,
        "completion_tokens": spent.output_tokens,
        "total_tokens": spent.tokens,
        "prompt_tokens_details": {"cached_tokens": spent.cache_read_tokens},
    }


def _in_progress(exchange: Exchange, request: ResponseRequest) -> Json:
    return {
        "id": f"resp_{exchange.id}",
        "object": "response",
        "created_at": exchange.created,
        "model": exchange.model,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "instructions": request.instructions,
        "previous_response_id": request.previous_response_id,
        "metadata": request.metadata or {},
        "output": [],
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "usage": None,
    }


def _item(exchange: Exchange, text: str) -> Json:
    return {
        "id": f"msg_{exchange.id}",
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [_part(text)],
    }


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _data(body: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(body)
