"""`.whyve/config.json`: the recording mode, the kinds in use and where the vault is."""

from enum import StrEnum
from typing import Literal

import msgspec

from coterie.context.disk import Disk
from coterie.context.kinds import ALWAYS_ON
from coterie.domain.errors import Invalid

PATH = ".whyve/config.json"


class Mode(StrEnum):
    EXPLICIT = "explicit"
    AUTO = "auto"
    ADAPTIVE = "adaptive"


class Recording(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    mode: Mode


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    schema: Literal["whyve-project/v1"] = "whyve-project/v1"
    features: tuple[Literal["decision", "assumption", "term", "intent", "document"], ...] = (
        "decision",
    )
    approval: Recording = Recording(Mode.EXPLICIT)
    vault: str = "."

    @property
    def mode(self) -> Mode:
        return self.approval.mode

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(sorted({*self.features, *ALWAYS_ON}))

    def render(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self).decode()) + "\n"


def load(project: Disk) -> Config:
    text = project.read(PATH, limit=8 * 1024)
    try:
        return Config() if text is None else msgspec.json.decode(text, type=Config)
    except msgspec.DecodeError as error:
        example = msgspec.json.encode(Config()).decode()
        raise Invalid(
            f"{project.where(PATH)}: {error}. It should be like {example}, "
            f"with a mode of {', '.join(Mode)}."
        ) from None
