"""Reading a file whose text goes to a model without the policy having judged its path."""

import codecs
from collections.abc import Callable
from pathlib import Path

from coterie.domain.tools import ToolError
from coterie.tools.files.disk import open_file
from coterie.tools.places import real


def read_guidance(path: Path, allowed: Callable[[Path], bool], limit: int) -> str:
    """The first `limit` bytes of a text file. `allowed` judges its path with links resolved."""
    if not allowed(target := real(path)):
        raise ToolError(f"{path} leads outside its folder or to a private file, so it is not read.")
    try:
        file, size = open_file(target)
        with file:
            data = file.read(limit)
        # Incremental, because the limit may fall inside a character.
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data, final=size <= limit)
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ToolError(f"{path} is not UTF-8 text. If it is meant to be read, save it as UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n").strip("\n")
    return text if size <= limit else f"{text}\n[Cut at {limit:,} of {size:,} bytes.]"
