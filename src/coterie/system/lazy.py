"""Heavy libraries load on first use, without stalling the event loop."""

import asyncio
import importlib
from types import ModuleType


async def preload(module: str) -> ModuleType:
    """After this, an `import` of the module costs nothing."""
    return await asyncio.to_thread(importlib.import_module, module)
