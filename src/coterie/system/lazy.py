"""Heavy libraries load on first use, without stalling the event loop."""

import asyncio
import importlib
from types import ModuleType


async def preload(module: str) -> ModuleType:
    """After this, a name that `lazy from module import` gave costs nothing to use."""
    return await asyncio.to_thread(importlib.import_module, module)
