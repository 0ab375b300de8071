"""HTML or PDF on stdin to Markdown on stdout: `convert KIND URL CONTENT_TYPE SECONDS`.

It is a process of its own because a crafted document can keep a parser busy for ever, and a
thread can be neither stopped nor kept from slowing the event loop.
"""

import io
import signal
import sys

lazy import lxml.html
lazy from html_to_markdown import ConversionOptions, PreprocessingOptions, WarningKind, convert
lazy from pypdf import PdfReader
lazy from w3lib.encoding import html_to_unicode

_NOT_CONTENT = (
    "//script | //style | //noscript | //template | //svg | //nav | //*[@role='navigation']"
    " | //body/header[not(.//h1)] | //body/footer | //*[@hidden] | //img[not(@alt) or @alt='']"
)


def html_markdown(body: bytes, url: str, content_type: str) -> str:
    source = html_to_unicode(content_type, body)[1]
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    root = lxml.html.fromstring(b"<html>" + source.encode(), parser=parser)
    title = " ".join((root.findtext(".//title") or "").split())
    for element in root.xpath(_NOT_CONTENT):
        if element.getparent() is not None:
            element.drop_tree()
    for image in root.xpath("//img[starts-with(@src, 'data:')]"):
        image.set("src", "")
    root.make_links_absolute(url, handle_failures="ignore")
    mains = root.xpath("//main | //*[@role='main']")
    content = mains[0] if len(mains) == 1 and mains[0].text_content().strip() else root
    options = ConversionOptions(
        extract_metadata=False,
        compact_tables=True,
        # Its own clean-up drops forms, and some sites wrap the whole page in one.
        preprocessing=PreprocessingOptions(enabled=False),
    )
    cleaned = lxml.html.tostring(content, encoding="unicode", with_tail=False)
    result = convert(cleaned, options)
    text = (result.content or "").strip()
    too_deep = any(warning.kind == WarningKind.DEPTH_LIMIT_EXCEEDED for warning in result.warnings)
    if too_deep or parser.error_log.filter_from_fatals():
        text += "\n\n[Part of the page is missing: its HTML is nested too deeply or broken.]"
    return f"# {title}\n\n{text}" if title and not text.startswith("# ") else text


def pdf_text(body: bytes) -> str:
    pages = (page.extract_text().strip() for page in PdfReader(io.BytesIO(body)).pages)
    return "\n\n".join(f"[PDF page {n}]\n{text}" for n, text in enumerate(pages, 1) if text)


def main(kind: str, url: str, content_type: str, seconds: str) -> None:
    signal.alarm(int(seconds))  # Ends this process even if its parent was killed.
    body = sys.stdin.buffer.read()
    text = pdf_text(body) if kind == "pdf" else html_markdown(body, url, content_type)
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
