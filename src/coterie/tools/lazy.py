"""Heavy libraries load on first use, without stalling the event loop."""

import asyncio
import importlib


async def preload(module: str) -> None:
    """After this, an `import` of the module costs nothing."""
    await asyncio.to_thread(importlib.import_module, module)
