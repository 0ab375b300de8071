"""How a user sets up, starts and talks to each product."""

import json
import os
import secrets
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

import aiohttp

from bench.environments import VOCABULARY
from bench.processes import Failure, free_port

Send = Callable[[str], Awaitable[str]]
Command = list[str | Path]


class Product(ABC):
    distribution: str

    def __init__(self, venv: Path, home: Path, model_url: str, http: aiohttp.ClientSession) -> None:
        self.venv, self.home, self.model_url, self.http = venv, home, model_url, http
        self.workspace = home / "workspace"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(24)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}

    @classmethod
    def version(cls, venv: Path) -> str:
        code = f"import importlib.metadata as m; print(m.version({cls.distribution!r}))"
        return subprocess.check_output([venv / "bin/python", "-c", code], text=True).strip()

    @abstractmethod
    def configure(self) -> None: ...

    @abstractmethod
    def serve_command(self) -> Command: ...

    @abstractmethod
    def run_command(self, text: str) -> Command: ...

    @abstractmethod
    async def probe(self) -> None:
        """Raises aiohttp.ClientError until the server is ready."""

    @abstractmethod
    def connect(self, key: str | None = None) -> AbstractAsyncContextManager[Send]:
        """A new conversation. A `key` names it and its request, so that it can be picked up."""


class HttpProduct(Product):
    async def request(self, method: str, path: str, headers=None, **options) -> str:
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        async with self.http.request(method, self.url + path, headers=headers, **options) as reply:
            text = await reply.text()
        if reply.status >= 400:
            raise Failure(f"HTTP {reply.status} from {path}: {text[:200]}")
        return text

    async def probe(self) -> None:
        async with self.http.get(f"{self.url}/healthz", raise_for_status=True):
            pass

    @asynccontextmanager
    async def connect(self, key: str | None = None) -> AsyncIterator[Send]:
        headers = {"X-Coterie-Session": key or secrets.token_hex(8)}
        if key:
            headers["Idempotency-Key"] = key

        async def send(text: str) -> str:
            body = {"model": "coterie/lead", "messages": [{"role": "user", "content": text}]}
            reply = await self.request("POST", "/v1/chat/completions", headers, json=body)
            return json.loads(reply)["choices"][0]["message"]["content"]

        yield send


class Coterie(HttpProduct):
    distribution = "coterie"

    def configure(self) -> None:
        home = self.home / ".coterie"
        home.mkdir(mode=0o700)
        local = {"type": "openai", "base_url": self.model_url, "key_env": "LOCAL_KEY"}
        config = {
            "providers": {"local": local},
            "agents": {"lead": {"model": "local/scripted", "workspace": str(self.workspace)}},
            "http": {"listen": f"127.0.0.1:{self.port}"},
        }
        (home / "config.yaml").write_text(json.dumps(config, indent=2))
        self.env |= {"COTERIE_HOME": str(home), "COTERIE_TOKEN": self.token, "LOCAL_KEY": "none"}

    def serve_command(self) -> Command:
        return [self.venv / "bin/coterie", "serve"]

    def run_command(self, text: str) -> Command:
        return [self.venv / "bin/coterie", "run", text]


class Library(HttpProduct):
    """A peer that has no server of its own, behind peers/endpoint.py."""

    program: str

    def configure(self) -> None:
        program = Path(__file__).with_name("peers") / self.program
        self.launch: Command = [self.venv / "bin/python", program, self.model_url]

    def serve_command(self) -> Command:
        return [*self.launch, "serve", str(self.port)]

    def run_command(self, text: str) -> Command:
        return [*self.launch, "run", text]


class OpenAIAgents(Library):
    distribution, program = "openai-agents", "with_openai_agents.py"


class DeepAgents(Library):
    distribution, program = "deepagents", "with_deepagents.py"


class Nanobot(Product):
    distribution = "nanobot-ai"

    def configure(self) -> None:
        agent = {"model": "scripted", "provider": "custom", "workspace": str(self.workspace)}
        config = {
            "agents": {"defaults": agent},
            "providers": {"custom": {"apiKey": "none", "apiBase": self.model_url}},
            "channels": {"websocket": {"enabled": True, "port": self.port, "token": self.token}},
            "gateway": {"port": free_port()},
        }
        (self.home / ".nanobot").mkdir()
        (self.home / ".nanobot/config.json").write_text(json.dumps(config))
        self.env["TIKTOKEN_CACHE_DIR"] = str(self.venv / VOCABULARY)

    def serve_command(self) -> Command:
        return [self.venv / "bin/nanobot", "gateway", "--foreground"]

    def run_command(self, text: str) -> Command:
        session = f"cli:{secrets.token_hex(8)}"
        return [self.venv / "bin/nanobot", "agent", "--no-markdown", "-s", session, "-m", text]

    async def probe(self) -> None:
        async with self.connect():
            pass

    @asynccontextmanager
    async def connect(self, key: str | None = None) -> AsyncIterator[Send]:
        async with self.http.ws_connect(self.url, params={"token": self.token}) as socket:
            await socket.receive()  # its "ready" event

            async def send(text: str) -> str:
                await socket.send_json({"content": text})
                answer = ""
                async for frame in socket:
                    event = frame.json()
                    if event["event"] == "delta":
                        answer += event["text"]
                    elif event["event"] == "message" and not event.get("kind"):
                        answer = event["text"]
                    elif event["event"] == "turn_end":
                        return answer
                    elif event["event"] == "error":
                        raise Failure(frame.data[:200])
                raise Failure("dropped the connection")

            yield send


PRODUCTS: dict[str, type[Product]] = {
    "coterie": Coterie,
    "openai-agents": OpenAIAgents,
    "deepagents": DeepAgents,
    "nanobot": Nanobot,
}


def venv_of(name: str, cache: Path) -> Path:
    return Path(sys.prefix) if name == "coterie" else cache / name
