"""The templates and what they may call. It is slow to import, and every method blocks."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coterie.domain.settings import Config
from coterie.queries import figures
from coterie.queries.sidebar import COUNTED
from coterie.queries.steps import gist_of, without_status
from coterie.web.pages import markup, wording
from coterie.web.pages.assets import static_url

LIVE = "live_"  # A block named so is one element with an id, and is sent again when it changes.
_FRAGMENTS = 1000
_FRAGMENT_BYTES = 4000


class Templates:
    def __init__(self, config: Callable[[], Config]) -> None:
        self._environment = environment = Environment(
            loader=PackageLoader("coterie.web"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        markdown, static = markup.Markdown(), static_url()

        @lru_cache(256)
        def icon(name: str, style: str = "") -> Markup:
            svg = '<svg class="icon {}" aria-hidden="true"><use href="{}/icons.svg#{}"/></svg>'
            return Markup(svg).format(style, static, name)

        environment.filters |= {
            "markdown": lambda text: markdown(text, frozenset(map(str.casefold, config().team))),
            "draft": markdown.fresh,
            "code": markup.code,
            "plain": markup.title,
            "visible": markup.visible,
            "snippet": markup.snippet,
            "member": lambda who: wording.member(config().agents, who),
            "assignees": lambda *members: wording.assignees(config(), *members),
            "tally": wording.tally,
            "gist": gist_of,
            "listing": wording.listing,
            "approval_parts": wording.approval_parts,
            "cost": figures.cost,
            "dollars": figures.dollars,
            "duration": figures.duration,
            "compact": figures.compact,
            "counted": lambda number, noun: f"{number:,} {noun}{'s' * (number != 1)}",
            "capped": lambda number: f"{number - 1}+" if number >= COUNTED else number,
            "markdown_line": markup.with_code,
            "without_status": without_status,
            "spans": wording.spans,
            "platform": wording.platform,
            "project_options": lambda shown: [(project.id, project.name) for project, _ in shown],
            "time": lru_cache(1024)(_time),
        }
        environment.globals |= {"static": static, "icon": icon, "state": wording.state, "url": _url}
        environment.globals["remembered"] = _Fragments(config)
        # Globals rather than imports, which a block that is rendered alone would not see.
        # Each may use those before it.
        for name in ("form", "ui", "talk", "cards"):
            environment.globals[name] = environment.get_template(f"parts/{name}.html").module

    def page(self, name: str, context: Mapping[str, Any]) -> str:
        return self._environment.get_template(name).render(context)

    def live_parts(self, name: str, context: Mapping[str, Any]) -> dict[str, str]:
        template = self._environment.get_template(name)
        scope = template.new_context(dict(context))
        blocks = template.blocks.items()
        return {key: "".join(block(scope)) for key, block in blocks if key.startswith(LIVE)}


class _Fragments:
    """Calls a macro once for the same values. Most of a page is as it was a moment ago."""

    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._kept: tuple[Config, dict[tuple[object, bytes], str]] = (config(), {})

    def __call__(self, macro: Callable[..., str], *values: object) -> str:
        config, kept = self._kept
        if config is not self._config() or len(kept) > _FRAGMENTS:
            _, kept = self._kept = self._config(), {}
        key = (macro, msgspec.msgpack.encode(values))
        if (html := kept.get(key)) is None:
            html = macro(*values)
            if len(key[1]) <= _FRAGMENT_BYTES:
                kept[key] = html
        return html


def _time(at: float) -> Markup:
    moment = datetime.fromtimestamp(int(at), UTC)
    return Markup(f'<time datetime="{moment.isoformat()}">{moment:%b %d, %H:%M} UTC</time>')


def _url(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path
