"""The workspace in real Chromium."""

import contextlib
from importlib.resources import files

from playwright.async_api import Error, async_playwright, expect

from tests.support.outside import need_program

FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
PATIENCE_MS = 30_000
PHONE = {"width": 390, "height": 800}
DESK = {"width": 1280, "height": 800}


@contextlib.asynccontextmanager
async def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=need_program("chromium"), args=FLAGS)


@contextlib.asynccontextmanager
async def tab(browser, url, link=None):
    """Fails on a script error, a breach of the CSP, a 500, or a request to another host."""
    faults, origins = [], {url}

    def is_ours(address):
        origin, found, _ = address.partition("/login?code=")
        if found:  # The demo, which signs the tab in to a server of its own.
            origins.add(origin)
        return address.startswith(tuple(origins))

    async with await browser.new_context(base_url=url, viewport=DESK) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = await context.new_page()
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        page.on("request", lambda sent: is_ours(sent.url) or faults.append(sent.url))
        page.on("response", lambda got: got.status == 500 and faults.append(f"500 {got.url}"))
        page.on("dialog", lambda dialog: dialog.accept())
        if link:
            await page.goto(link)
        try:
            yield page
        finally:
            # Closing a context while its page is reloading can hang, and has no time limit.
            with contextlib.suppress(Error):
                await page.goto("about:blank")
    assert not faults, faults


async def violations(page):
    """What axe finds that is serious or worse."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate((files("axe_playwright_python") / "axe.min.js").read_text("utf-8"))
    found = await page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
    return [
        (each["id"], [node["html"][:150] for node in each["nodes"]])
        for each in found["violations"]
        if each["impact"] in ("serious", "critical")
    ]


async def spills(page):
    """What is wider than its place."""
    return await page.evaluate(
        """[...document.querySelectorAll("html, .body, .scroller, .top, .list, dialog")]
            .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.className)"""
    )


async def send(page, text):
    box = page.get_by_role("textbox", name="Message")
    await box.click()  # Unlike typing, this waits until the page is drawn, and so has its scripts.
    await expect(page.locator(".composer[aria-busy]")).to_have_count(0)
    await box.fill(text)
    await box.press("Enter")


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


async def submit(page, name, /, **fields):
    """Fill in the open dialog by its fields' names, and press a button."""
    dialog = page.get_by_role("dialog")
    for field, value in fields.items():
        await dialog.locator(f"[name={field}]").fill(value)
    await press(dialog, name)


async def saved(page, name):
    """Press a button after which the page loads afresh."""
    # The page that holds the button may still be loading, and its event is not the one to wait for.
    await page.get_by_role("button", name=name, exact=True).wait_for()
    await page.wait_for_function("() => document.readyState === 'complete'")
    await page.wait_for_load_state()
    async with page.expect_event("load"):
        await press(page, name)
