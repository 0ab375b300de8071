"""`coterie` with one fault planted in it, to show that the checker can fail."""

import sys

from coterie.domain.entries import Started
from coterie.domain.transcript import Progress


def repeat_effects() -> None:
    """A run forgets that a command had started."""
    add = Progress.add
    Progress.add = lambda self, entry: None if isinstance(entry, Started) else add(self, entry)


def lose_replies() -> None:
    """One reply in five is marked as sent, and is not."""
    from coterie.chats.courier import Courier

    carry = Courier._carry

    async def carelessly(self, delivery, part, resend):
        if not part.text.endswith(("0", "5")):
            await carry(self, delivery, part, resend)

    Courier._carry = carelessly


def overspend() -> None:
    """Parallel calls do not see each other's reservations."""
    from coterie.tasks import budget

    budget._held = lambda *_: (0, 0.0)


def leak() -> None:
    """Every entry keeps 10 KB for ever."""
    add, kept = Progress.add, []
    Progress.add = lambda self, entry: (
        kept.append(b"x" * (10_000 + len(kept) % 2)) or add(self, entry)
    )


FAULTS = {fault.__name__: fault for fault in (repeat_effects, lose_replies, overspend, leak)}

if __name__ == "__main__":
    from coterie.cli.main import main

    FAULTS[sys.argv.pop(1)]()
    main()
