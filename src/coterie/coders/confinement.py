"""What a program can reach: all that the user can, but for Coterie's home and secrets."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from coterie.domain.tools import Seat
from coterie.tools.sandbox.wrapping import hiding_secrets
from coterie.tools.shell.environment import Scratch, unattended


@dataclass(frozen=True)
class Confinement:
    wrapper: list[str]  # Goes before the program's arguments. Empty where no sandbox works.
    env: dict[str, str]
    scratch: Scratch

    @classmethod
    def plan(cls, seat: Seat, sign_in: Iterable[str] = ()) -> Confinement:
        """Blocks. The variables in `sign_in` are kept, if Coterie was started with them."""
        scratch = Scratch.prepare(seat)
        env = scratch.identity_variables() | unattended(seat) | {"PWD": str(seat.workspace)}
        env |= scratch.variables(Path(env.get("TMPDIR", "/tmp")))
        env |= {name: os.environ[name] for name in sign_in if name in os.environ}
        wrapper = hiding_secrets(seat, [], [scratch.cache, scratch.temp], [scratch.fixed])
        return cls(wrapper or [], env, scratch)
