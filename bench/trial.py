"""One product with a fresh home and its own model server, for the length of one workload."""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from bench import script
from bench.processes import Failure, Server, free_port
from bench.products import PRODUCTS, Product, venv_of
from bench.script import Order

ANSWER_SECONDS = 120
# What counts against a product. Anything else is a fault in the benchmark, and stops it.
FAILURES = (Failure, aiohttp.ClientError, ConnectionError, TimeoutError)

Turn = Callable[[Order], Awaitable[float]]


@dataclass
class Trial:
    product: Product
    model_url: str
    cleanup: AsyncExitStack

    async def start(self) -> Server:
        product = self.product
        log = product.home / "server.log"
        server = Server(product.serve_command(), log, cwd=product.workspace, env=product.env)
        self.cleanup.callback(server.kill)
        await server.wait_until(product.probe)
        return server

    async def model(self, path: str = "/seen") -> dict[str, Any]:
        async with self.product.http.get(self.model_url + path, raise_for_status=True) as reply:
            return await reply.json()

    @asynccontextmanager
    async def conversation(self, key: str | None = None) -> AsyncIterator[Turn]:
        """Gives a function that takes one turn, checks the answer and returns the seconds."""
        previous = None

        async def turn(order: Order) -> float:
            nonlocal previous
            async with asyncio.timeout(ANSWER_SECONDS):
                started = time.perf_counter()
                answer = await send(str(order))
                seconds = time.perf_counter() - started
            if answer != order.expected(previous):
                raise Failure(f"wrong answer: {answer!r:.200}")
            previous = order
            return seconds

        async with self.product.connect(key) as send:
            yield turn

    async def turn(self, order: Order, key: str | None = None) -> float:
        async with self.conversation(key) as turn:
            return await turn(order)

    def one_shot(self) -> float:
        product, order = self.product, Order("say")
        started = time.perf_counter()
        try:
            result = subprocess.run(
                product.run_command(str(order)),
                cwd=product.workspace,
                env=product.env,
                input="",
                capture_output=True,
                text=True,
                timeout=ANSWER_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise TimeoutError from error
        seconds = time.perf_counter() - started
        if result.returncode or order.expected() not in result.stdout:
            raise Failure(f"exit {result.returncode}: {(result.stdout + result.stderr)[-400:]}")
        return seconds


@asynccontextmanager
async def open_trial(name: str, cache: Path) -> AsyncIterator[Trial]:
    async with AsyncExitStack() as cleanup:
        # Not under /tmp, which is often in memory, where syncing to disk would cost nothing.
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=cache)))
        http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        await cleanup.enter_async_context(http)
        port = free_port()
        command = [sys.executable, "-m", "bench.model", str(port), name]
        model = Server(command, home / "model.log", cwd=Path(__file__).parents[1])
        cleanup.callback(model.kill)
        url = f"http://127.0.0.1:{port}"
        product = PRODUCTS[name](venv_of(name, cache), home, f"{url}/v1", http)
        product.workspace.mkdir()
        script.write_files(product.workspace)
        product.configure()
        trial = Trial(product, url, cleanup)
        await model.wait_until(trial.model)
        yield trial
