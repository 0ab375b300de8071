"""Writes a scripted reply in each wire format."""

import json

from tests.fakes.provider_rules import sign


def call_id(seen, serial, index):
    if seen.model.startswith("mistral"):
        return f"m{serial:05}{index:03}"
    return f"{'toolu' if seen.wire == 'anthropic' else 'call'}_{serial}_{index}"


def events(seen, reply, ids, serial):
    """The stream's bytes up to the end of the text, and the rest."""
    if seen.wire == "ollama":
        parts = _ollama(seen, reply, ids)
        return ["".join(f"{json.dumps(line)}\n" for line in part).encode() for part in parts]
    writer = {"openai": _chat, "responses": _responses, "anthropic": _messages}[seen.wire]
    head, tail = writer(seen, reply, ids, serial)
    return "".join(map(_frame, head)).encode(), "".join(map(_frame, tail)).encode()


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _halves(text):
    return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))


def _counts(seen, reply):
    """Uncached input, output and cached input."""
    written = reply.text + reply.reasoning + "".join(made.arguments for made in reply.calls)
    return (*(reply.usage or (seen.tokens, len(written) // 4 + 1)), 0)[:3]


def _ollama(seen, reply, ids):
    def line(**fields):
        return {"message": {"role": "assistant", "content": "", **fields}, "done": False}

    head = [line(thinking=piece) for piece in _halves(reply.reasoning)]
    head += [line(content=piece) for piece in _halves(reply.text)]
    if reply.error:
        return head, [{"error": reply.error}]
    tail = []
    for made, made_id in zip(reply.calls, ids, strict=True):
        function = {"name": made.name, "arguments": json.loads(made.arguments)}
        tail.append(line(tool_calls=[{"id": made_id, "function": function}]))
    fresh, output, _ = _counts(seen, reply)
    end = {"done": True, "done_reason": "length" if reply.truncated else "stop"}
    return head, [*tail, line() | end | {"prompt_eval_count": fresh, "eval_count": output}]


def _chat(seen, reply, ids, serial):
    base = {"id": f"chatcmpl-{serial}", "object": "chat.completion.chunk", "model": seen.model}
    base["created"] = 1

    def chunk(finish=None, **delta):
        return {**base, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    head = [chunk(role="assistant", content="")]
    head += [chunk(**delta) for delta in _chat_reasoning(seen.model, reply.reasoning)]
    head += [chunk(content=piece) for piece in _halves(reply.text)]
    if reply.error:
        return head, [{"error": {"message": reply.error, "type": "server_error"}}]
    tail = []
    for index, (made, made_id) in enumerate(zip(reply.calls, ids, strict=True)):
        start = {"type": "function", **({"id": made_id} if made_id else {})}
        if seen.model.startswith("gemini"):
            start["function"] = {"name": made.name, "arguments": made.arguments}
            if index == 0:
                signature = sign(seen.model, made.name)
                start["extra_content"] = {"google": {"thought_signature": signature}}
            tail.append(chunk(tool_calls=[start]))
            continue
        start |= {"index": index, "function": {"name": made.name, "arguments": ""}}
        rest = [{"index": index, "function": {"arguments": p}} for p in _halves(made.arguments)]
        tail += [chunk(tool_calls=[piece]) for piece in (start, *rest)]
    tail.append(chunk("length" if reply.truncated else "tool_calls" if ids else "stop"))
    asked = seen.body.get("stream_options", {}).get("include_usage")
    if reply.usage != () and (asked or seen.model.startswith("mistral")):
        fresh, output, cached = _counts(seen, reply)
        usage = {
            "prompt_tokens": fresh + cached,
            "completion_tokens": output,
            "total_tokens": fresh + cached + output,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        tail.append({**base, "choices": [], "usage": usage})
    return head, [*tail, "[DONE]"]


def _chat_reasoning(model, reasoning):
    detail = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    for piece in _halves(reasoning):
        if model.startswith("deepseek"):
            yield {"reasoning_content": piece, "content": None}
        elif model.startswith("mistral"):
            yield {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}]}
        elif model.startswith("router"):
            yield {"reasoning": piece, "reasoning_details": [{**detail, "text": piece}]}
        else:
            yield {"reasoning": piece}
    if reasoning and model.startswith("router"):
        yield {"reasoning_details": [{**detail, "signature": sign(model, reasoning)}]}


def _responses(seen, reply, ids, serial):
    response = {"id": f"resp_{serial}", "object": "response", "model": seen.model, "output": []}
    stream = [{"type": "response.created", "response": {**response, "status": "in_progress"}}]
    output = []

    def add(item, empty, delta_type, text):
        place = {"output_index": len(output)}
        stream.append({"type": "response.output_item.added", **place, "item": {**item, **empty}})
        delta = {"type": f"response.{delta_type}.delta", **place, "item_id": item["id"]}
        delta |= {"content_index": 0, "summary_index": 0}
        stream.extend({**delta, "delta": piece} for piece in _halves(text))
        stream.append({"type": "response.output_item.done", **place, "item": item})
        output.append(item)

    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        item = {"type": "reasoning", "id": f"rs_{serial}", "summary": summary}
        if "reasoning.encrypted_content" in seen.body.get("include", ()):
            item["encrypted_content"] = sign(seen.model, reply.reasoning)
        add(item, {"summary": []}, "reasoning_summary_text", reply.reasoning)
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
        add({**item, "status": "completed"}, {"content": []}, "output_text", reply.text)
    head, stream = stream, []
    if reply.error:
        failed = {"status": "failed", "error": {"code": "server_error", "message": reply.error}}
        return head, [{"type": "response.failed", "response": response | failed}]
    for index, (made, made_id) in enumerate(zip(reply.calls, ids, strict=True)):
        item = {"type": "function_call", "id": f"fc_{serial}_{index}", "call_id": made_id}
        item |= {"name": made.name, "arguments": made.arguments, "status": "completed"}
        item |= {"namespace": made.namespace} if made.namespace else {}
        add(item, {"arguments": ""}, "function_call_arguments", made.arguments)
    status = "incomplete" if reply.truncated else "completed"
    response |= {"status": status, "output": output}
    if reply.truncated:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    if reply.usage != ():
        fresh, written, cached = _counts(seen, reply)
        response["usage"] = {
            "input_tokens": fresh + cached,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": fresh + cached + written,
        }
    return head, [*stream, {"type": f"response.{status}", "response": response}]


def _message(seen, reply, serial):
    fresh, output, cached = (0, 0, 0) if reply.usage == () else _counts(seen, reply)
    stop = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
    usage = {"input_tokens": fresh, "output_tokens": output, "cache_read_input_tokens": cached}
    return {
        "id": f"msg_{serial}", "type": "message", "role": "assistant", "model": seen.model,
        "content": [], "stop_reason": stop, "stop_sequence": None,
        "usage": {**usage, "cache_creation_input_tokens": 0},
    }  # fmt: skip


def whole_message(seen, reply, ids, serial):
    content = []
    if reply.reasoning:
        signature = sign(seen.model, reply.reasoning)
        content.append({"type": "thinking", "thinking": reply.reasoning, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for made, made_id in zip(reply.calls, ids, strict=True):
        arguments = json.loads(made.arguments)
        content.append({"type": "tool_use", "id": made_id, "name": made.name, "input": arguments})
    return _message(seen, reply, serial) | {"content": content}


def _messages(seen, reply, ids, serial):
    message = _message(seen, reply, serial)
    opening = message | {"stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
    stream, indexes = [{"type": "message_start", "message": opening}, {"type": "ping"}], []

    def add(block, delta_type, key, text, *last):
        place = {"index": len(indexes)}
        indexes.append(place)
        stream.append({"type": "content_block_start", **place, "content_block": block})
        deltas = [*({"type": delta_type, key: piece} for piece in _halves(text)), *last]
        stream.extend({"type": "content_block_delta", **place, "delta": d} for d in deltas)
        stream.append({"type": "content_block_stop", **place})

    if reply.reasoning:
        signed = {"type": "signature_delta", "signature": sign(seen.model, reply.reasoning)}
        block = {"type": "thinking", "thinking": "", "signature": ""}
        add(block, "thinking_delta", "thinking", reply.reasoning, signed)
    if reply.text:
        add({"type": "text", "text": ""}, "text_delta", "text", reply.text)
    head, stream = stream, []
    if reply.error:
        return head, [{"type": "error", "error": {"type": "api_error", "message": reply.error}}]
    for made, made_id in zip(reply.calls, ids, strict=True):
        block = {"type": "tool_use", "id": made_id, "name": made.name, "input": {}}
        add(block, "input_json_delta", "partial_json", made.arguments)
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": message["usage"]["output_tokens"]}
    stream.append({"type": "message_delta", "delta": delta, "usage": usage})
    return head, [*stream, {"type": "message_stop"}]
