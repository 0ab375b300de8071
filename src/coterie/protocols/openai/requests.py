"""The two APIs' requests, and the one turn that each comes down to.

Fields that are not named here, such as `temperature`, are ignored: an agent's settings decide.
"""

import base64
import binascii
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from coterie.domain.entries import Assistant, Message, User
from coterie.domain.errors import Invalid
from coterie.domain.files import File

MAX_MESSAGES = 10_000

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[^;,]*){0,4}?;base64,", re.ASCII)
_NO_TOOLS = "An agent runs its own tools, and cannot call the client's"


class ImageUrl(Struct):
    url: str


class InlineFile(Struct):
    file_data: str | None = None
    filename: str | None = None


class Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: ImageUrl | str | None = None
    file: InlineFile | None = None
    file_data: str | None = None
    filename: str | None = None


class Item(Struct):
    role: str | None = None
    content: str | list[Part] | None = None
    type: str | None = None
    tool_calls: list[Any] | None = None


class NamedSchema(Struct):
    schema: dict[str, Any] | None = None


class Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None
    schema: dict[str, Any] | None = None


class TextOptions(Struct):
    format: Format | None = None


class StreamOptions(Struct):
    include_usage: bool | None = None


Items = Annotated[list[Item], Meta(min_length=1, max_length=MAX_MESSAGES)]


class ChatCompletionRequest(Struct):
    """The last message is the user's. Tools, `n` over 1, `stop`, logprobs and audio are refused."""

    model: str
    messages: Items
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: Format | None = None
    tools: list[Any] | None = None
    functions: list[Any] | None = None
    n: int | None = None
    stop: str | list[str] | None = None
    logprobs: bool | None = None
    audio: dict[str, Any] | None = None


class ResponseRequest(Struct):
    """The last input is the user's. Setting `tools` or any field after it is refused."""

    model: str
    input: str | Items
    instructions: str | None = None
    previous_response_id: Annotated[str, Meta(pattern=r"^[!-~]{0,200}$")] | None = None
    stream: bool | None = None
    text: TextOptions | None = None
    metadata: dict[str, str] | None = None
    tools: list[Any] | None = None
    background: bool | None = None
    conversation: str | dict[str, Any] | None = None
    prompt: dict[str, Any] | None = None


class Turn(Struct, frozen=True, kw_only=True):
    model: str
    message: User
    history: list[Message]
    instructions: str
    schema: dict[str, Any] | None
    session: str | None
    previous: str | None = None  # A response to continue from.


def chat_turn(request: ChatCompletionRequest, session: str | None) -> Turn:
    _refuse(request.tools or request.functions, "tools", _NO_TOOLS)
    _refuse(request.n not in (None, 1), "n", "An agent gives one answer")
    _refuse(request.stop, "stop", "An agent's answer is not cut short")
    _refuse(request.logprobs, "logprobs", "An agent's answer has none")
    _refuse(request.audio, "audio", "An agent answers in text")
    return _turn(request.model, request.messages, request.response_format, session, None)


def response_turn(request: ResponseRequest, session: str | None) -> Turn:
    _refuse(request.tools, "tools", _NO_TOOLS)
    _refuse(request.background, "background", "POST /api/chat starts work without waiting")
    _refuse(request.conversation, "conversation", "The header X-Coterie-Session names a session")
    _refuse(request.prompt, "prompt", "There are no stored prompts")
    previous = request.previous_response_id or None
    if previous and session:
        raise Invalid("previous_response_id and X-Coterie-Session both name a session. Send one.")
    items = [Item("user", request.input)] if isinstance(request.input, str) else request.input
    items = [Item("system", request.instructions), *items]
    return _turn(
        request.model, items, request.text.format if request.text else None, session, previous
    )


def _refuse(asked: object, field: str, why: str) -> None:
    if asked:
        raise Invalid(f"`{field}` is not supported. {why}. Leave it out.")


def _turn(
    model: str, items: list[Item], form: Format | None, session: str | None, previous: str | None
) -> Turn:
    system = [_content(item)[0] for item in items if item.role in ("system", "developer")]
    spoken = [item for item in items if item.role not in ("system", "developer")]
    if not spoken or spoken[-1].role != "user":
        raise Invalid("The last message must be the user's. Add one with the role `user`.")
    return Turn(
        model=model,
        message=User(*_content(spoken[-1])),
        # A session has its own history, which chat clients send again with every turn.
        history=[] if session else _history(spoken[:-1]),
        instructions="\n\n".join(filter(None, system)),
        schema=_schema(form),
        session=session,
        previous=previous,
    )


def _history(items: list[Item]) -> list[Message]:
    history: list[Message] = []
    for item in items:
        if item.tool_calls or item.role not in ("user", "assistant"):
            raise Invalid(
                f"A message of the kind `{item.role or item.type}` or with tool calls is not "
                "supported. Send only system, developer, user and assistant messages."
            )
        text, files = _content(item)
        if item.role == "user" and (files or text.strip()):
            history.append(User(text, files))
        elif text.strip():
            # Providers want the user to speak first, and between any two replies.
            if not history or isinstance(history[-1], Assistant):
                history.append(User("[No message.]"))
            history.append(Assistant(text))
    return history


def _content(item: Item) -> tuple[str, tuple[File, ...]]:
    if not isinstance(item.content, list):
        return item.content or "", ()
    texts, files = [], []
    for part in item.content:
        match part.type:
            case "text" | "input_text" | "output_text" | "refusal":
                texts.append(part.text or part.refusal or "")
            case "image_url" | "input_image" if item.role == "user":
                url = part.image_url
                files.append(_file("image", url.url if isinstance(url, ImageUrl) else url))
            case "file" | "input_file" if item.role == "user":
                source = part.file or part
                files.append(_file(source.filename or "file", source.file_data))
            case other:
                raise Invalid(
                    f"A part of the type `{other}` is not supported in a {item.role} message. "
                    "Send text, and images or files as the user."
                )
    return "\n".join(texts), tuple(files)


def _file(name: str, url: str | None) -> File:
    if not (url and (found := _DATA_URL.match(url))):
        raise Invalid(
            "An image or file must come as `data:TYPE;base64,...`, since Coterie fetches no URL "
            "for a caller and has no file ids. Send its bytes."
        )
    try:
        data = base64.b64decode("".join(url[found.end() :].split()), validate=True)
    except binascii.Error, ValueError:
        raise Invalid(f"The {name} is not valid base64. Encode it again.") from None
    return File(name[:256], found[1].lower(), data)


def _schema(form: Format | None) -> dict[str, Any] | None:
    if form is None or form.type == "text":
        return None
    if form.type == "json_object":
        return {"type": "object"}
    schema = form.json_schema.schema if form.json_schema else form.schema
    if schema is None:
        raise Invalid("The format `json_schema` has no `schema`. Add one, or use `json_object`.")
    return schema
