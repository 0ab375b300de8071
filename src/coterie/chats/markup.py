"""Markdown as the `*bold* _italic_ ~struck~` markup that Slack and WhatsApp share."""

from collections.abc import Callable
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_MARKS = {"strong": "*", "em": "_", "s": "~"}
_LINKED = ("http://", "https://", "mailto:")


class Markup:
    """`escape` gets all of the author's text, code too. `link` gets a URL and a finished label."""

    def __init__(self, escape: Callable[[str], str], link: Callable[[str, str], str]) -> None:
        self._escape = escape
        self._link = link
        # Link definitions stay as text: a long reply's pieces are rendered one by one.
        self._parser = MarkdownIt("js-default", {"maxNesting": 40}).disable("reference")

    def render(self, markdown: str) -> str:
        tokens = self._parser.parse(markdown)
        if any(token.level >= 39 for token in tokens):
            return self._escape(markdown)  # The parser drops what lies deeper.
        try:
            return self._blocks(SyntaxTreeNode(tokens), "\n\n")
        except RecursionError:
            return self._escape(markdown)

    def _blocks(self, parent: SyntaxTreeNode, gap: str) -> str:
        return gap.join(self._block(node) for node in parent.children)

    def _block(self, node: SyntaxTreeNode) -> str:
        match node.type:
            case "heading":
                title = self._inline(node, within="*")
                return title and f"*{title}*"
            case "fence" | "code_block":
                return self._code(node.content.removesuffix("\n"))
            case "blockquote":
                return "\n".join(f"> {line}" for line in self._blocks(node, "\n").split("\n"))
            case "bullet_list" | "ordered_list":
                return "\n".join(self._item(item) for item in node.children)
            case "table":
                return self._code(_table(node))
            case "hr":
                return "———"
        return self._inline(node)

    def _item(self, item: SyntaxTreeNode) -> str:
        text = f"{item.info}. " if item.info else "• "
        for index, node in enumerate(item.children):
            block = self._block(node)
            if node.type.endswith("_list"):
                block = "    " + block.replace("\n", "\n    ")
            text += f"\n{block}" if index or node.type != "paragraph" else block
        return text

    def _code(self, text: str) -> str:
        # Neither platform has a longer fence, so one inside the code is broken up unseen.
        return "```\n" + self._escape(text).replace("```", "`\u200b`\u200b`") + "\n```"

    def _inline(self, node: SyntaxTreeNode, within: str = "") -> str:
        if node.type == "text":
            return self._escape(node.content)
        if node.type == "code_inline":
            return f"`{self._escape(node.content)}`"
        if node.type in ("softbreak", "hardbreak"):
            return "\n"
        mark = _MARKS.get(node.type, "")
        inner = "".join(self._inline(child, within + mark) for child in node.children)
        if node.type not in ("link", "image"):
            return inner if mark in within else f"{mark}{inner}{mark}"
        url = str(node.attrs.get("href") or node.attrs.get("src") or "")
        if url.lower().startswith(_LINKED):
            return self._link(self._escape(url), inner)
        return f"{inner} ({self._escape(url)})" if url else inner


def _table(table: SyntaxTreeNode) -> str:
    rows = [
        [_plain(cell) for cell in row.children] for part in table.children for row in part.children
    ]
    widths = [min(max(map(len, column)), 40) for column in zip_longest(*rows, fillvalue="")]
    return "\n".join(" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _plain(node: SyntaxTreeNode) -> str:
    if node.type in ("text", "code_inline"):
        return node.content
    text = "".join(map(_plain, node.children))
    return f"{text} ({node.attrs['href']})" if node.type == "link" else text
