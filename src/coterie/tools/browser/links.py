"""Whole addresses in a snapshot, which holds each link as the page wrote it.

An agent that has read outside content opens, unasked, only an address that it was given.
"""

import contextlib
import json
import re
from collections import defaultdict

from playwright.async_api import Error, Page

_REF = re.compile(r"\[ref=((f\d+)?e\d+)\]")
_LINK = re.compile(r" *- /url: (.+)")
_RESOLVE = """(element, links) => links.map(link => {
    try { return new URL(link, element.baseURI).href } catch { return link }
})"""
_RESOLVE_MS = 2_000


async def with_absolute_links(snapshot: str, page: Page) -> str:
    lines, ref, frame = snapshot.split("\n"), "", ""
    links: defaultdict[str, dict[int, str]] = defaultdict(dict)
    anchors: dict[str, str] = {}  # An element of each frame, whose base its links rest on.
    for number, line in enumerate(lines):
        if link := _LINK.fullmatch(line):
            if ref and not (written := _unquoted(link[1])).startswith("#"):
                links[frame][number] = written
                anchors.setdefault(frame, ref)
        elif refs := _REF.findall(line):
            ref, frame = refs[-1]
    for frame, found in links.items():
        with contextlib.suppress(Error):  # The element has gone since.
            element = page.locator(f"aria-ref={anchors[frame]}")
            whole = await element.evaluate(_RESOLVE, list(found.values()), timeout=_RESOLVE_MS)
            for number, address in zip(found, whole, strict=False):
                lines[number] = f"{lines[number].partition('/url: ')[0]}/url: {address}"
    return "\n".join(lines)


def _unquoted(value: str) -> str:
    if value.startswith('"'):
        with contextlib.suppress(ValueError):
            return str(json.loads(value))
    return value
