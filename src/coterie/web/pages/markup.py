"""Text from people and models as HTML. It stays text: no raw HTML, script or remote image."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.util import ClassNotFound

_HIGHLIGHTED = 20_000
_HIGHLIGHTED_DIFF = 100_000  # Its lexer only looks at how each line starts.
_SHORT = 2_000
_SNIPPET = 220
_LINKED = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MENTION = re.compile(r"(?<![\w@/])@(\w[\w-]*)(?::\w[\w-]*)?")
_DECORATION = re.compile(r"```\w*|`|\*\*")
_TAGS = (
    "a blockquote br code em h3 h4 h5 hr li ol p pre s span strong table tbody td th thead tr ul"
)
# An element with a direction is ignored when its parent's is worked out, so `li` has none,
# and a mention has one.
_DIRECTED = ("p", "h3", "h4", "h5", "ul", "ol", "th", "td")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_LINKED.match(url))


class Markdown:
    def __init__(self) -> None:
        self._parser = _Parser("gfm-like", {"html": False, "breaks": True, "maxNesting": 50})
        if self._parser.linkify:
            self._parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})
        for name, rule in _RULES.items():
            self._parser.add_render_rule(name, rule)
        # The parser lets no HTML through. This is a second lock on the same door.
        self._cleaner = nh3.Cleaner(
            tags=set(_TAGS.split()),
            attributes={
                "a": {"href"},
                "ol": {"start"},
                "span": {"class", "dir"},
                **{tag: {"class", "tabindex"} for tag in ("pre", "table", "td", "th")},
            },
            url_schemes={"http", "https", "mailto"},
            set_tag_attribute_values={
                "a": {"target": "_blank"},
                **{tag: {"dir": "auto"} for tag in _DIRECTED},
            },
        )
        self._short = lru_cache(1024)(self.fresh)
        self._long = lru_cache(96)(self.fresh)

    def __call__(self, text: str, agents: frozenset[str] = frozenset()) -> Markup:
        """A live page renders the same messages again and again, so they are remembered."""
        return (self._short if len(text) <= _SHORT else self._long)(text, agents)

    def fresh(self, text: str, agents: frozenset[str] = frozenset()) -> Markup:
        return Markup(self._cleaner.clean(self._parser.render(text, {"agents": agents})))


def code(text: str, language: str = "") -> Markup:
    """`language` is a name such as `python`, or the name of a file."""
    most = _HIGHLIGHTED_DIFF if language == "diff" else _HIGHLIGHTED
    body = _highlighted(text, language[-80:]) if language and len(text) <= most else text
    return Markup('<pre tabindex="0"><code>{}</code></pre>').format(body)


def with_code(text: str) -> Markup:
    """One of Coterie's own messages, in which only backticks mean anything."""
    return _alternating(text.split("`"), Markup("<code>{}</code>"))


def title(line: str) -> str:
    """The first line of a message, without its Markdown and the mentions that open it."""
    return re.sub(r"^(@\S+\s+)+(?=\S)", "", _DECORATION.sub("", line))


def visible(text: str) -> str:
    """Spell out what would not show, or would reorder what does, in a command to approve."""
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def snippet(text: str, query: str = "") -> Markup:
    """The part of a text around the first of the query's words, with each of them marked."""
    words = sorted(re.findall(r"\w+", query)[:12], key=len, reverse=True)
    pattern = re.compile(f"({'|'.join(words) or '(?!)'})", re.IGNORECASE)
    first = pattern.search(text)
    start = max(first.start() - _SNIPPET // 4, 0) if first else 0
    part = " ".join(_DECORATION.sub("", text[start : start + _SNIPPET]).split())
    pieces = pattern.split("…" * (start > 0) + part + "…" * (start + _SNIPPET < len(text)))
    return _alternating(pieces, Markup("<mark>{}</mark>"))


def _alternating(pieces: Sequence[str], wrapper: Markup) -> Markup:
    return Markup().join(wrapper.format(p) if at % 2 else p for at, p in enumerate(pieces))


@lru_cache(128)
def _highlighted(text: str, language: str) -> str:
    lexer = _lexer(language)
    return Markup(highlight(text, lexer, HtmlFormatter(nowrap=True))) if lexer else text


@lru_cache(256)
def _lexer(language: str) -> Lexer | None:
    find = get_lexer_for_filename if "." in language else get_lexer_by_name
    try:
        return find(language, stripnl=False)
    except ClassNotFound:
        return None


def _fence(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    language = next(iter(tokens[at].info.split()), "")
    return str(code(tokens[at].content.removesuffix("\n"), language))


def _image(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    """Loading it would tell its host whatever the model put in the address."""
    link = Markup('<a href="{}">Image: {}</a>')
    return str(link.format(tokens[at].attrs["src"], tokens[at].content or "no description"))


def _text(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    def mark(found: re.Match[str]) -> str:
        known = found[1].casefold() in env["agents"]
        return f'<span class="mention" dir="auto">{found[0]}</span>' if known else found[0]

    return _MENTION.sub(mark, str(escape(tokens[at].content)))


def _heading(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    """Below the page's own headings."""
    closing = "/" * (tokens[at].nesting < 0)
    return f"<{closing}h{min(int(tokens[at].tag[1]) + 2, 5)}>"


def _cell(renderer: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">'


_RULES: dict[str, Any] = {
    "fence": _fence,
    "code_block": _fence,
    "image": _image,
    "text": _text,
    "heading_open": _heading,
    "heading_close": _heading,
    "th_open": _cell,
    "td_open": _cell,
    "table_open": lambda *_: '<table tabindex="0">',
}
