"""What a program, and the commands that it runs in its own sandbox, can reach."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from coterie.domain.tools import Seat
from coterie.tools.places import places_of
from coterie.tools.sandbox.layout import ROOT, Access, for_command
from coterie.tools.sandbox.wrapping import hiding_secrets
from coterie.tools.shell.environment import Scratch, unattended


@dataclass(frozen=True)
class Confinement:
    wrapper: list[str]  # Hides Coterie's home. Empty where no sandbox works.
    env: dict[str, str]
    writable: list[str]
    protected: list[str]  # Read-only, within what is writable.
    hidden: list[str]

    @classmethod
    def plan(cls, seat: Seat, sign_in: Iterable[str] = ()) -> "Confinement":
        """Blocks. The variables in `sign_in` are kept, if Coterie was started with them."""
        places, scratch = places_of(seat), Scratch.prepare(seat)
        env = scratch.identity_variables() | unattended(seat)
        env |= scratch.variables(Path(env.get("TMPDIR", "/tmp")))
        env |= {name: os.environ[name] for name in sign_in if name in os.environ}
        layout = for_command(places, False, scratch.cache, scratch.temp)
        rules = layout.ordered()
        writable = [path for path, _ in rules if layout.writable(path)]
        protected = [
            path
            for path, access in rules
            if access is Access.READ and path != ROOT and layout.writable(path.parent)
        ]
        hidden = [path for path in places.credentials.paths if path.exists()]
        return cls(
            hiding_secrets(seat, [], [scratch.cache], [scratch.fixed]) or [],
            env | {"PWD": str(seat.workspace)},
            [str(path) for path in writable if not layout.writable(path.parent)],
            [str(path) for path in protected],
            [str(path) for path in hidden],
        )
