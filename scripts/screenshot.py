"""Regenerates docs/workspace.png from a fresh demo: `python scripts/screenshot.py`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from coterie.tools.browser.programs import find_chromium

PICTURE = Path(__file__).parents[1] / "docs" / "workspace.png"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def photograph(link: str) -> None:
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(None), args=FLAGS)
        page = browser.new_page(viewport={"width": 1200, "height": 780}, device_scale_factor=2)
        page.goto(link)
        expect(page.get_by_role("button", name="Yes, round down")).to_be_visible()
        expect(page.locator("[data-waiting]")).to_have_text("3")
        page.get_by_role("textbox", name="Message").blur()
        page.screenshot(path=PICTURE, animations="disabled")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        demo = subprocess.Popen(
            [sys.executable, "-m", "coterie", "demo", "--no-browser", "--listen", "127.0.0.1:0"],
            cwd=folder,
            env={**os.environ, "COTERIE_HOME": home},
            stderr=subprocess.PIPE,
            text=True,
        )
        try:
            links = (re.search(r"http://\S+/login\S+", line) for line in demo.stderr)
            if not (link := next(filter(None, links), None)):
                sys.exit("The demo did not start. Run `coterie demo` to see why.")
            photograph(link[0])
        finally:
            demo.terminate()
            demo.wait()
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
