"""Markdown in a platform's own markup. Whatever is not Markdown, such as `List<T>`, stays."""

import re
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_MARKS = {"strong": "*", "em": "_", "s": "~", "code": "`"}
_LINKED = ("http://", "https://", "mailto:")


class Markup:
    """Writes `*bold* _italic_ ~struck~`, like WhatsApp. Subclass it for another dialect."""

    def __init__(self) -> None:
        # Link definitions stay as text: a long reply's pieces are rendered one by one.
        self._parser = MarkdownIt("js-default", {"maxNesting": 40}).disable("reference")
        self._parser.parse("a")  # Its first use builds caches, which is not safe across threads.

    def escape(self, text: str) -> str:
        """All of the author's text passes through here before it reaches the methods below."""
        return text

    def styled(self, style: str, text: str) -> str:
        return f"{_MARKS[style]}{text}{_MARKS[style]}"

    def link(self, url: str, label: str) -> str:
        return f"{label} ({url})" if label and label != url else url

    def code_block(self, code: str) -> str:
        # There is no longer fence, so one inside the code is broken up unseen.
        return "```\n" + code.replace("```", "`\u200b`\u200b`") + "\n```"

    def quote(self, text: str) -> str:
        return "> " + text.replace("\n", "\n> ")

    def render(self, markdown: str) -> str:
        tokens = self._parser.parse(markdown)
        if any(token.level >= 39 for token in tokens):
            return self.escape(markdown)  # The parser drops what lies deeper.
        lines = re.split(r"\r\n?|\n", markdown)
        for token in tokens:
            if token.type == "table_open" and token.map:
                token.meta["rows"] = lines[slice(*token.map)]
        try:
            return self._blocks(SyntaxTreeNode(tokens), "\n\n")
        except RecursionError:
            return self.escape(markdown)

    def _blocks(self, parent: SyntaxTreeNode, gap: str) -> str:
        return gap.join(self._block(node) for node in parent.children)

    def _block(self, node: SyntaxTreeNode) -> str:
        match node.type:
            case "heading":
                title = self._inline(node, within=("strong",))
                return title and self.styled("strong", title)
            case "fence" | "code_block":
                code = self.escape(node.content.removesuffix("\n"))
                return code.strip() and self.code_block(code)
            case "blockquote":
                return self.quote(quoted) if (quoted := self._blocks(node, "\n")).strip() else ""
            case "bullet_list" | "ordered_list":
                return "\n".join(self._item(item) for item in node.children)
            case "table":
                return self.code_block(self.escape(_table(node)))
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

    def _inline(self, node: SyntaxTreeNode, within: tuple[str, ...] = ()) -> str:
        if node.type == "text":
            return self.escape(node.content)
        if node.type == "code_inline":
            return self.styled("code", self.escape(node.content))
        if node.type in ("softbreak", "hardbreak"):
            return "\n"
        inner = "".join(self._inline(child, (*within, node.type)) for child in node.children)
        if node.type == "strong" and node.markup == "__":
            return f"__{inner}__"  # Far more often `__init__` than emphasis.
        if node.type not in ("link", "image"):
            restyled = node.type in _MARKS and node.type not in within
            return self.styled(node.type, inner) if restyled else inner
        url = str(node.attrs.get("href") or node.attrs.get("src") or "")
        if url.lower().startswith(_LINKED) and not {"link", "image"} & set(within):
            return self.link(self.escape(url), inner)
        return f"{inner} ({self.escape(url)})" if url else inner


def _table(table: SyntaxTreeNode) -> str:
    typed: list[str] = table.meta["rows"]
    if max(map(_inner_bars, typed)) > _inner_bars(typed[1]):
        return "\n".join(typed)  # The parser drops the cells that a stray bar pushes out.
    rows = [
        [_plain(cell) for cell in row.children] for part in table.children for row in part.children
    ]
    widths = [min(max(map(len, column)), 40) for column in zip_longest(*rows, fillvalue="")]
    return "\n".join(" | ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows)


def _inner_bars(row: str) -> int:
    return row.strip(" \t>")[1:-1].replace("\\|", "").count("|")


def _plain(node: SyntaxTreeNode) -> str:
    if node.type in ("text", "code_inline"):
        return node.content
    text = "".join(map(_plain, node.children))
    return f"{text} ({node.attrs['href']})" if node.type == "link" else text
