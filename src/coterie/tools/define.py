"""The `tool` decorator: a schema from the signature, a description from the docstring."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any, get_type_hints

import msgspec

from coterie.domain.models import ToolSpec
from coterie.domain.tools import Arguments, Call, Intent, Returned, Risk, Tool, ToolError

Function = Callable[..., Awaitable[Returned]]


class Definition:
    """A tool written as `async def name(call, ...)`, or as such a method.

    Describe an argument with `Annotated[str, msgspec.Meta(description=...)]`. `intent` takes
    the same arguments as the function and tells the policy what the call would do.
    """

    def __init__(
        self, function: Function, risk: Risk, intent: Callable[..., Intent] | None, pure: bool
    ):
        self._function = function
        self._risk = risk
        self._intent = intent
        self._pure = pure

    def bind(self, *owner: object) -> Tool:
        """The tool itself. For a method, pass its instance."""
        name = self._function.__name__

        async def run(call: Call, arguments: Arguments) -> Returned:
            return await self._function(*owner, call, **self._checked(arguments))

        def intent(call: Call, arguments: Arguments) -> Intent:
            if self._intent:
                return self._intent(*owner, call, **self._checked(arguments))
            preview = f"{name} {msgspec.json.encode(arguments).decode()}"
            return Intent(tool=name, risk=self._risk, preview=preview)

        schema = msgspec.json.schema_components([self._arguments])[1][name]
        parameters = {"type": "object", "properties": _lean(schema["properties"])}
        if schema.get("required"):
            parameters["required"] = schema["required"]
        description = " ".join((self._function.__doc__ or "").split())
        return Tool(ToolSpec(name, description, parameters), self._risk, run, intent, self._pure)

    @cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        hints = get_type_hints(self._function, include_extras=True)
        fields: list[Any] = [
            (name, hints[name]) if p.default is p.empty else (name, hints[name], p.default)
            for name, p in inspect.signature(self._function).parameters.items()
            if name not in ("self", "call")
        ]
        return msgspec.defstruct(
            self._function.__name__, fields, kw_only=True, forbid_unknown_fields=True
        )

    def _checked(self, arguments: Arguments) -> dict[str, Any]:
        # Models write null for "not given", and numbers as strings.
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            takes = ", ".join(self._arguments.__struct_fields__) or "no arguments"
            raise ToolError(f"Bad arguments: {error}. This tool takes: {takes}.") from None


def tool(
    risk: Risk, intent: Callable[..., Intent] | None = None, *, pure: bool = False
) -> Callable[[Function], Definition]:
    return lambda function: Definition(function, risk, intent, pure)


def bind_all(owner: object) -> Sequence[Tool]:
    """Every `@tool` method of `owner`."""
    members = inspect.getmembers(type(owner), lambda member: isinstance(member, Definition))
    return [definition.bind(owner) for _, definition in members]


def _lean(properties: dict[str, Any]) -> dict[str, Any]:
    """Drop defaults and `null` choices: `required` says the same, and prompt bytes cost money."""
    lean = {}
    for name, schema in properties.items():
        choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
        rest = {key: value for key, value in schema.items() if key not in ("default", "anyOf")}
        if len(choices) > 1:
            rest["anyOf"] = choices
        elif choices:
            rest |= choices[0]
        lean[name] = {"type": "string", **rest} if "enum" in rest else rest
    return lean
