"""`ask`: a question to the person who made the request."""

from collections.abc import Sequence

from coterie.domain.tasks import Request, Spec
from coterie.domain.tools import Call, Risk, Seat, Tool, ToolError, Toolset
from coterie.tools.define import bind_all, tool


class AskTools(Toolset):
    def __init__(self) -> None:
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        grant = seat.task.spec.grant
        return self._tools if grant.approver and not grant.subagent else ()

    @tool(Risk.NONE, pure=True)
    async def ask(self, call: Call, question: str, options: list[str] | None = None) -> Request:
        """Ask the person for a decision that only they can make, and wait for it."""
        spec = call.seat.task.spec
        if not question.strip() or spec.grant.approver is None:
            raise ToolError("`question` is empty. Write what you need to know.")
        return Request(
            to=spec.grant.approver,
            brief=question,
            kind="question",
            spec=Spec(agent=spec.agent, options=tuple(options or ())),
            counted=False,
            nested=False,
        )
