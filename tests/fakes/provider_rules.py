"""Reads a request of any wire into one form, refusing what the real providers refuse."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_FIELDS = {
    "openai": "messages max_tokens max_completion_tokens stream_options reasoning_effort "
    "reasoning prompt_cache_key cache_control response_format parallel_tool_calls",
    "responses": "input instructions max_output_tokens store include reasoning prompt_cache_key "
    "text parallel_tool_calls client_metadata",
    "anthropic": "messages system max_tokens thinking output_config cache_control "
    "context_management stop_sequences",
    "ollama": "messages options think truncate shift",
}
_COMMON = "model stream tools tool_choice temperature top_p metadata"


class Rejected(Exception):
    pass


@dataclass
class Turn:
    role: str  # user, assistant or tool.
    text: str = ""
    calls: list = field(default_factory=list)  # (id, name, arguments as a dict).
    call_id: str = ""
    files: list = field(default_factory=list)  # (media type, bytes).
    reasoning: str = ""


@dataclass
class Seen:
    wire: str
    model: str
    system: str
    messages: list  # Of Turn, the same whichever wire carried them.
    tools: list  # Their names.
    max_tokens: int | None
    body: dict
    raw: bytes
    headers: dict

    @property
    def user_texts(self):
        return [turn.text for turn in self.messages if turn.role == "user"]

    @property
    def last_user(self):
        return self.user_texts[-1]

    @property
    def results(self):
        """The texts of the tool results since the last assistant message."""
        found = []
        for turn in reversed(self.messages):
            if turn.role == "assistant":
                break
            if turn.role == "tool":
                found.insert(0, turn.text)
        return found

    @property
    def tokens(self):
        attached = sum(len(data) * 4 // 3 for turn in self.messages for _, data in turn.files)
        return (len(self.raw) - attached) // 4


def sign(model, reasoning):
    return hashlib.sha256(f"{model}\n{reasoning}".encode()).hexdigest()


def require(condition, why):
    if not condition:
        raise Rejected(why)


def read_request(wire, raw, headers, reasoned):
    try:
        body = json.loads(raw)
        json.dumps(body, ensure_ascii=False).encode()  # Refuses half a surrogate pair.
        extra = body.keys() - f"{_COMMON} {_FIELDS[wire]}".split()
        require(not extra, f"Unrecognized request argument supplied: {extra}")
        require(headers.get("content-type") == "application/json", "content-type must be JSON")
        require(wire != "anthropic" or "anthropic-version" in headers, "anthropic-version missing")
        readers = {"openai": _chat, "responses": _responses, "anthropic": _messages}
        system, turns, tools, cap = (readers | {"ollama": _ollama})[wire](body, reasoned)
        require(any(turn.role == "user" for turn in turns), "at least one user message is required")
        require(cap is None or cap >= (16 if wire == "responses" else 1), "output cap too small")
        require(all(map(_NAME.fullmatch, tools)), f"Invalid tool name in {tools}")
        require(len(set(tools)) == len(tools), "Tool names must be unique")
        _check_pairs(turns)
        lowered = {name.lower(): value for name, value in headers.items()}
        return Seen(wire, body["model"], system, turns, tools, cap, body, raw, lowered)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise Rejected(f"Malformed request: {error!r}") from error


def _check_pairs(turns):
    used, waiting = set(), set()
    for turn in turns:
        if turn.role == "tool":
            require(turn.call_id in waiting, f"result {turn.call_id!r} answers no open call")
            waiting.remove(turn.call_id)
            continue
        require(not waiting, f"calls without results straight after them: {waiting}")
        for call_id, name, arguments in turn.calls:
            require(call_id and call_id not in used, f"call id {call_id!r} is empty or repeated")
            require(_NAME.fullmatch(name), f"Invalid call name {name!r}")
            require(isinstance(arguments, dict), "a call's arguments must be a JSON object")
            used.add(call_id)
            waiting.add(call_id)
    require(not waiting, f"calls without results: {waiting}")


def _file(media_type, data, allowed):
    require(media_type in allowed, f"Unsupported media type {media_type}")
    require(data, "empty file")
    return media_type, base64.b64decode(data, validate=True)


def _data_url(url, allowed):
    return _file(*re.fullmatch(r"data:([^;]+);base64,(.*)", url).groups(), allowed)


def _content(role, content, text_type, **fields):
    turn = Turn(role, **fields)
    if content is None or isinstance(content, str):
        turn.text = content or ""
        return turn
    texts = []
    for part in content:
        match text_type, part["type"]:
            case _, kind if kind == text_type:
                texts.append(part["text"])
            case "text", "thinking" if role == "assistant":
                turn.reasoning = part["thinking"][0]["text"]
            case "text", "image_url" if role == "user":
                turn.files.append(_data_url(part["image_url"]["url"], _IMAGES))
            case "text", "file" if role == "user" and part["file"]["filename"]:
                turn.files.append(_data_url(part["file"]["file_data"], ["application/pdf"]))
            case "input_text", "input_image":
                turn.files.append(_data_url(part["image_url"], _IMAGES))
            case "input_text", "input_file" if part["filename"]:
                turn.files.append(_data_url(part["file_data"], ["application/pdf"]))
            case _:
                raise Rejected(f"Invalid part {part['type']} for role {role}")
    turn.text = "\n".join(texts)
    return turn


def _ollama(body, reasoned):
    require(body.get("truncate") is False, "Ollama would cut a long prompt without an error")
    turns = []
    for message in body["messages"]:
        require(isinstance(message["content"], str), "content must be a string")
        turn = Turn(message["role"], message["content"], call_id=message.get("tool_call_id", ""))
        turn.reasoning = message.get("thinking", "")
        turn.files = [_file("image/png", data, _IMAGES) for data in message.get("images", ())]
        for made in message.get("tool_calls", ()):
            turn.calls.append((made["id"], made["function"]["name"], made["function"]["arguments"]))
        turns.append(turn)
    system = turns.pop(0).text if turns[0].role == "system" else ""
    tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    return system, turns, tools, body["options"]["num_predict"]


def _chat(body, reasoned):
    model, system, turns = body["model"], "", []
    require(body.get("tools") != [], "tools must not be empty")
    require(
        not (model.startswith("mistral") and "stream_options" in body),
        "stream_options: Extra inputs are not permitted",
    )
    for index, message in enumerate(body["messages"]):
        role = message["role"]
        turn = _content(role, message.get("content"), "text")
        if role in ("system", "developer"):
            require(index == 0, "the system message must come first")
            system = turn.text
            continue
        require(message.get("tool_calls") != [], "tool_calls must not be empty")
        for made in message.get("tool_calls", ()):
            require(made["type"] == "function" and len(made["id"]) <= 40, "Invalid tool call id")
            function = made["function"]
            turn.calls.append((made["id"], function["name"], json.loads(function["arguments"])))
        require(turn.text or turn.calls or turn.files, f"{role} message has no content")
        turn.call_id = message["tool_call_id"] if role == "tool" else ""
        turn.reasoning = message.get("reasoning_content", turn.reasoning)
        _check_dialect(model, message, turn, turns)
        turns.append(turn)
    tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    return system, turns, tools, body.get("max_completion_tokens", body.get("max_tokens"))


def _check_dialect(model, message, turn, before):
    known = {"role", "content", "tool_calls", "tool_call_id", "name"}
    signatures = [made.get("extra_content") for made in message.get("tool_calls", ())]
    if model.startswith("mistral"):
        for call_id, _, _ in turn.calls:
            require(
                re.fullmatch(r"[a-zA-Z0-9]{9}", call_id),
                f"Tool call id was {call_id} but must be a-z, A-Z, 0-9, with a length of 9.",
            )
        require(
            not (turn.role == "user" and before and before[-1].role == "tool"),
            "Unexpected role 'user' after role 'tool'",
        )
    elif model.startswith("deepseek"):
        known.add("reasoning_content")
        require(
            not turn.calls or turn.reasoning,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )
    elif model.startswith("router"):
        known.add("reasoning_details")
        for detail in message.get("reasoning_details", ()):
            require(detail["signature"] == sign(model, detail["text"]), "Invalid `signature`")
            turn.reasoning = detail["text"]
    else:
        known.add("reasoning")
        turn.reasoning = message.get("reasoning", "")
    if model.startswith("gemini") and signatures:
        require(
            signatures[0], "Function call is missing a thought_signature in functionCall parts."
        )
        allowed = (sign(model, turn.calls[0][1]), "skip_thought_signature_validator")
        require(
            signatures[0]["google"]["thought_signature"] in allowed, "Corrupted thought signature."
        )
    else:
        require(not any(signatures), "property 'extra_content' is unsupported")
    require(message.keys() <= known, f"property {message.keys() - known} is unsupported")


def _responses(body, reasoned):
    turns, thought, item_ids = [], None, []
    for item in body["input"]:
        kind = item.get("type", "message")
        item_ids += [item["id"]] if "id" in item else []
        if kind == "reasoning":
            require("encrypted_content" in item, f"Item with id {item.get('id')!r} not found.")
            thought = "".join(part["text"] for part in item["summary"])
            require(
                item["encrypted_content"] == sign(body["model"], thought),
                "The encrypted content could not be verified.",
            )
            turns.append(Turn("assistant", reasoning=thought))
        elif kind == "function_call":
            require(len(item["call_id"]) <= 64, "call_id is too long")
            require(item.get("id", "fc").startswith("fc"), "Expected an ID that begins with 'fc'")
            if turns[-1].role != "assistant":
                turns.append(Turn("assistant"))
            require(
                "id" not in item or item["call_id"] not in reasoned or turns[-1].reasoning,
                "function_call was provided without its required 'reasoning' item",
            )
            turns[-1].calls.append((item["call_id"], item["name"], json.loads(item["arguments"])))
        elif kind == "function_call_output":
            turns.append(_content("tool", item["output"], "input_text", call_id=item["call_id"]))
        elif item["role"] == "assistant":
            text = _content("assistant", item["content"], "output_text").text
            if not turns or turns[-1].role != "assistant":
                turns.append(Turn("assistant"))
            turns[-1].text += text
        else:
            turns.append(_content(item["role"], item["content"], "input_text"))
    require(
        all(turn.text or turn.calls for turn in turns if turn.role == "assistant"),
        "'reasoning' item was provided without its required following item",
    )
    require(len(set(item_ids)) == len(item_ids), "Duplicate item found")
    tools = [tool["name"] for tool in body.get("tools", ())]
    return body.get("instructions", ""), turns, tools, body.get("max_output_tokens")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _block_turn(role, block, **fields):
    if block["type"] == "text":
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        return Turn(role, block["text"], **fields)
    allowed = {"image": _IMAGES, "document": ["application/pdf"]}[block["type"]]
    source = block["source"]
    require(
        block["type"] != "image" or len(source["data"]) <= 5 << 20, "image exceeds 5 MB maximum"
    )
    return Turn(role, files=[_file(source["media_type"], source["data"], allowed)], **fields)


def _user_turns(blocks):
    turns = []
    for block in blocks:
        if block["type"] == "tool_result":
            parts = [_block_turn("tool", part) for part in _blocks(block.get("content") or [])]
            require(parts or not block.get("is_error"), "content cannot be empty if is_error")
            text = "\n".join(part.text for part in parts if part.text)
            files = [file for part in parts for file in part.files]
            turns.append(Turn("tool", text, call_id=block["tool_use_id"], files=files))
            continue
        turn = _block_turn("user", block)
        if turn.files and turns and turns[-1].role == "user":
            turns[-1].files += turn.files
        else:
            turns.append(turn)
    return turns


def _assistant_turn(model, blocks):
    turn = Turn("assistant")
    for block in blocks:
        require(
            block["type"] in ("text", "tool_use") or "cache_control" not in block,
            "cache_control cannot be set on thinking blocks",
        )
        if block["type"] == "thinking":
            require(
                block["signature"] == sign(model, block["thinking"]),
                "Invalid `signature` in `thinking` block",
            )
            turn.reasoning += block["thinking"]
        elif block["type"] == "tool_use":
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: bad pattern")
            turn.calls.append((block["id"], block["name"], block["input"]))
        elif block["type"] != "redacted_thinking":
            turn.text += _block_turn("assistant", block).text
    require(blocks[-1]["type"] != "thinking", "The final block cannot be `thinking`")
    return turn


def _messages(body, reasoned):
    system, turns = _blocks(body.get("system", [])), []
    marked = [*system, *body.get("tools", ())]
    for message in body["messages"]:
        blocks = _blocks(message["content"])
        require(blocks, "all messages must have non-empty content")
        marked += blocks
        if message["role"] == "assistant":
            turns.append(_assistant_turn(body["model"], blocks))
        else:
            turns += _user_turns(blocks)
    points = sum("cache_control" in block for block in [*marked, body])
    require(
        points <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {points}"
    )
    require(turns[0].role == "user", "the first message must use the user role")
    require(turns[-1].role != "assistant", "The conversation must end with a user message")
    thinking = body.get("thinking", {"type": "disabled"})
    if thinking["type"] == "enabled":
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "bad budget_tokens")
    last = next((turn for turn in reversed(turns) if turn.role == "assistant"), None)
    if thinking["type"] != "disabled" and last and last.calls and last.calls[0][0] in reasoned:
        require(last.reasoning, "Expected `thinking` or `redacted_thinking`, but found `tool_use`")
    tools = [tool["name"] for tool in body.get("tools", ())]
    text = "\n".join(_block_turn("system", block).text for block in system)
    return text, turns, tools, body["max_tokens"]
