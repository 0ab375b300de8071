"""The pair of routes that archive something and bring it back."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Path, Response

from coterie.domain.shapes import shaped
from coterie.web.replies import reply


def add_archiving(
    routes: APIRouter,
    path: str,
    noun: str,
    gives: type,
    set_archived: Callable[[str, bool], Awaitable[object]],
) -> None:
    """`path` ends in its one parameter, such as `/agents/{name}`."""
    parameter = path.rpartition("/")[2].strip("{}")

    def add(verb: str, archived: bool, description: str) -> None:
        @routes.post(f"{path}/{verb}", name=f"{verb}_{noun}", description=description)
        @shaped(gives=gives)
        async def endpoint(which: Annotated[str, Path(alias=parameter)]) -> Response:
            return reply(await set_archived(which, archived))

    add("archive", True, "Stop its work and take no more. Nothing is deleted.")
    add("restore", False, "Bring it back from the archive.")
