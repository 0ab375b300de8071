"""Loads only as much of an official SDK as is used.

Importing one builds a class for every object of its vendor's API, which costs more time and
memory than anything else in a server. Coterie needs only the client and its errors.
"""

import ast
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any


def defer_sdk(name: str) -> None:
    """After this, `import name` loads each exported name when it is first asked for."""
    if name in sys.modules or not (spec := find_spec(name)) or not spec.origin:
        return
    root = Path(spec.origin).parent
    inner = [root / "lib", *sorted(init.parent for init in root.glob("types/**/__init__.py"))]
    for folder in (root, *inner):
        _defer(".".join(folder.relative_to(root.parent).parts), folder / "__init__.py")


def _defer(name: str, init: Path) -> None:
    """Put a package in place without running `init`, until a name can be found no other way."""
    if not init.exists() or not (spec := find_spec(name)) or not spec.loader:
        return
    package, run = module_from_spec(spec), spec.loader.exec_module

    @cache
    def origins() -> dict[str, tuple[str, str]]:
        return {
            alias.asname or alias.name: ("." * node.level + node.module, alias.name)
            for node in ast.parse(init.read_bytes()).body
            if isinstance(node, ast.ImportFrom) and node.module
            for alias in node.names
        }

    def load(wanted: str) -> Any:
        if origin := origins().get(wanted):
            setattr(package, wanted, getattr(import_module(origin[0], name), origin[1]))
        elif PathFinder.find_spec(wanted, package.__path__):
            setattr(package, wanted, import_module(f"{name}.{wanted}"))
        elif vars(package).pop("__getattr__", None):
            run(package)
        return getattr(package, wanted)

    vars(package)["__getattr__"] = load
    sys.modules[name] = package
