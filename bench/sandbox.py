"""What the sandbox adds to a command, and what the file tools cost: `python bench/sandbox.py`."""

import asyncio
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.scratch import median_ms
from coterie.tools.core import LocalTools
from coterie.tools.sandbox.wrapping import sandbox_problem
from tests.support.local_tools import make_repository, use
from tests.support.seats import make_seat

TARGET_MS = 20


async def measure(folder: Path) -> bool:
    seat, tools = make_seat(folder), LocalTools()
    make_repository(seat.workspace)
    library = replace(seat, workspace=Path(sysconfig.get_path("purelib")))

    async def bare() -> None:
        subprocess.run(["bash", "-c", "true"], check=True)

    async def sandboxed() -> None:
        if (result := await use(seat, "shell", {}, tools, command="true")).error:
            sys.exit(result.text)

    added = await median_ms(sandboxed, 100) - await median_ms(bare, 100)
    print(f"the sandbox adds {added:.1f} ms to a command (target: under {TARGET_MS})")
    read = await median_ms(lambda: use(seat, "read_file", {}, tools, path="README.md"), 2000)
    print(f"read_file, a small file: {read:.3f} ms")
    files = sum(path.is_file() for path in library.workspace.rglob("*"))
    for name in ("glob", "grep"):
        pattern = "**/*.absent" if name == "glob" else r"def \w+_absent_name\("
        taken = await median_ms(lambda n=name, p=pattern: use(library, n, {}, tools, pattern=p), 3)
        print(f"{name}, {files:,} files of installed packages: {taken:.0f} ms")
    return added < TARGET_MS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(sandbox_problem() or not asyncio.run(measure(Path(scratch))))
