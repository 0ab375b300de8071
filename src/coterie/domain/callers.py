"""Who is calling over HTTP, and which routes let in more than the owner."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from coterie.domain.tasks import OWNER

CALLER = "coterie.caller"  # Its key in the ASGI scope.

Access = Literal["owner", "token", "public"]


class Caller(Struct, frozen=True):
    member: str = OWNER  # `peer:NAME` for a scoped token.
    agents: tuple[str, ...] | None = None  # The only ones that it may use. None is all.
    digest: str | None = None  # Of the scoped token that it showed.

    @property
    def owner(self) -> bool:
        return self.member == OWNER

    def may_use(self, agent: str) -> bool:
        return self.agents is None or agent in self.agents

    def own(self, name: str) -> str:
        """A name that this caller chose, kept apart from the same name chosen by another."""
        return name if self.owner else f"{self.member}\x1f{name}"


def caller_of(scope: Mapping[str, Any]) -> Caller:
    """From an ASGI scope or a Starlette request. A public route may have none."""
    caller: Caller = scope[CALLER]
    return caller


def for_tokens[Endpoint](endpoint: Endpoint) -> Endpoint:
    """Let scoped tokens reach this endpoint, which must then hold them to their scope."""
    vars(endpoint)["access"] = "token"
    return endpoint


def public[Endpoint](endpoint: Endpoint) -> Endpoint:
    """Let anyone reach this endpoint or mounted app."""
    vars(endpoint)["access"] = "public"
    return endpoint


def access_of(endpoint: object) -> Access:
    access: Access = getattr(endpoint, "access", "owner")
    return access
