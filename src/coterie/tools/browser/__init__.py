"""A real browser, driven through Playwright."""
