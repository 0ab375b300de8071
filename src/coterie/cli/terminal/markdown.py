"""Markdown as terminal text, in which the only control codes are our own colours."""

import io
import os
import shutil

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.segment import Segment, Segments

from coterie.cli.output import harmless


class Renderer:
    def __init__(self) -> None:
        # Rich would drop whatever looks like HTML, such as `List<String>`.
        self._parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])

    def render(self, text: str) -> str:
        out = io.StringIO()
        console = Console(
            file=out,
            force_terminal=True,
            color_system="standard",
            no_color="NO_COLOR" in os.environ,
            width=shutil.get_terminal_size().columns - 1,
        )
        markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
        markdown.parsed = self._parser.parse(harmless(text))
        # Again after parsing, which decodes entities and the escapes in links.
        cleaned = (Segment(harmless(part.text), part.style) for part in console.render(markdown))
        console.print(Segments(cleaned))
        return "\n".join(line.rstrip() for line in out.getvalue().splitlines()).strip("\n")

    def finished_part(self, text: str) -> str:
        """The start of a text still being written: the blocks that more text cannot change."""
        whole_lines = text[: text.rfind("\n") + 1]
        tokens = self._parser.parse(whole_lines.replace("\r", " "))
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        return "".join(f"{line}\n" for line in text.split("\n")[: starts[-1] if starts else 0])
