"""What a call needs before it may run."""

from typing import Literal

from msgspec import Struct

Scope = Literal["once", "request", "always"]


class Approval(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A call may run only if someone agrees."""

    rules: tuple[str, ...]  # Exactly what is allowed, such as `shell:make` or `host:example.org`.
    reason: str
    preview: str  # The exact command, URL or diff.
    person_only: bool = False  # No reviewer model may decide it.
    savable: bool = True  # "Always" and "for this request" may be offered.
    output: str = ""  # What the call produced before it found that it needs this.
    outside: bool = False  # That output may hold text from the network, which taints.


class Denial(Struct, frozen=True):
    """A call may not run. The reason tells the model what it can do instead."""

    reason: str
