"""Have a real model finish a turn with a tool call, over each of the three wire formats.

    .venv/bin/python scripts/real_model.py

It needs llama.cpp's `llama-server` on PATH. The first run downloads and converts a 135M-parameter
model (270 MB) into ~/.cache/coterie. So small a model proves the formats, not good behaviour.
"""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

from coterie.domain.clock import SystemClock
from coterie.domain.entries import Assistant, ToolCall, ToolResult, User
from coterie.domain.models import Prompt, ToolSpec
from coterie.domain.settings import Config, ProviderSettings
from coterie.models.router import Router

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "coterie")
WIRES = ("openai", "responses", "anthropic")
SKIES = {"Paris": "rainy", "Tokyo": "sunny"}
WEATHER = ToolSpec(
    "get_weather",
    "Get the weather in a city.",
    {"type": "object", "properties": {"city": {"enum": list(SKIES)}}, "required": ["city"]},
)
SYSTEM = "Call get_weather to learn the weather, then tell the user what it said."


class Meter:
    def __init__(self):
        self.tokens = 0

    async def reserve(self, quote):
        return 100

    def spend(self, usage):
        self.tokens += usage.tokens


def model_file():
    target = CACHE / "smollm2-135m-instruct.gguf"
    if not target.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as env:
            python = f"{env}/bin/python"
            subprocess.run([sys.executable, "-m", "venv", env], check=True)
            packages = ["gguf", "huggingface_hub", "safetensors"]
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
            subprocess.run([python, HERE / "real_model_convert.py", target], check=True)
    return target


@contextmanager
def llama_server(program, model):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", str(port), "--temp", "0"]
    command += ["-c", "2048", "-t", "1", "-np", "1"]
    command += ["--jinja", "--chat-template-file", HERE / "real_model.jinja"]
    log = CACHE / "llama-server.log"
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:
        try:
            deadline = time.monotonic() + 120
            while not healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"llama-server did not start. See {log}.")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def healthy(port):
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


async def turn(router, wire):
    """Passes if the model calls the tool, and then answers with what only the tool knew."""
    # One worked example, without which a model this small never calls a tool.
    example = ToolCall("call_example", "get_weather", '{"city": "Tokyo"}')
    messages = [
        User("What is the weather in Tokyo?"),
        Assistant(calls=(example,)),
        ToolResult(example.id, "It is sunny in Tokyo."),
        Assistant("It is sunny in Tokyo."),
        User("What is the weather in Paris?"),
    ]
    meter, calls = Meter(), []
    for _ in range(3):
        prompt = Prompt(system=SYSTEM, messages=messages, tools=[WEATHER])
        reply = await router.complete([f"{wire}/smollm2"], prompt, meter, lambda delta: None)
        if not reply.calls:
            break
        messages.append(reply)
        for call in reply.calls:
            city = json.loads(call.arguments)["city"]
            calls.append(f"{call.name}({city})")
            messages.append(ToolResult(call.id, f"It is {SKIES[city]} in {city}."))
    passed = "get_weather(Paris)" in calls and SKIES["Paris"] in reply.text
    verdict = "ok" if passed else "FAILED"
    print(f"{wire:<10} {verdict}: {calls} -> {reply.text!r} ({meter.tokens} tokens)")
    return passed


async def check(url):
    providers = {wire: ProviderSettings(type=wire, base_url=url) for wire in WIRES}
    no_secrets = SimpleNamespace(get=lambda name: None, redact=lambda text: text)
    settings = SimpleNamespace(config=Config(providers=providers), secrets=no_secrets)
    router = Router(settings, SystemClock())
    try:
        return all([await turn(router, wire) for wire in WIRES])
    finally:
        await router.close()


def main():
    program = shutil.which("llama-server") or sys.exit(
        "Install llama.cpp: no llama-server on PATH."
    )
    with llama_server(program, model_file()) as url:
        sys.exit(0 if asyncio.run(check(url)) else 1)


if __name__ == "__main__":
    main()
