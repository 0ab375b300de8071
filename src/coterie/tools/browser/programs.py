"""Finding Chromium, without loading Playwright."""

import os
import shutil

from coterie.domain.tools import ToolError

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)


def find_chromium(executable: str | None) -> str:
    choices = (os.path.expanduser(executable),) if executable else _PROGRAMS
    if not (program := next(filter(None, map(shutil.which, choices)), None)):
        raise ToolError(
            f"{executable or 'Chromium'} was not found. "
            "Install Chromium or Chrome, or set browser.executable to its path."
        )
    return program
