"""Have a real model answer `coterie run` with a tool call, over each of the three wire formats.

    .venv/bin/python scripts/real_model.py

It needs llama.cpp's `llama-server` on PATH. The first run downloads and converts a 1.7B-parameter
model (3.4 GB) into ~/.cache/coterie. So small a model proves the formats, not good behaviour.
"""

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

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "coterie")
WIRES = ("openai", "responses", "anthropic")
CITY = "Lisbon"
# With more tools to choose from, a model this small goes round in circles.
READER = """---
name: reader
description: Reads files.
tools: read_file
---
Read the file once. Then answer in one plain sentence, without another tool call.
"""


def model_file():
    target = CACHE / "smollm2-1.7b-instruct.gguf"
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
    command += ["-c", "4096", "-np", "1"]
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


def turn(url, wire, folder):
    """Passes if the answer holds what only the file knew."""
    home, workspace = folder / "home", folder / "work"
    home.mkdir()
    (workspace / ".coterie/agents").mkdir(parents=True)
    (workspace / ".coterie/agents/reader.md").write_text(READER)
    (workspace / "note.txt").write_text(f"The meeting is in {CITY}.\n")
    provider = {"type": wire, "base_url": url, "models": {"smollm2": {"max_output": 200}}}
    config = {
        "providers": {"local": provider},
        "agents": {"lead": {"model": "local/smollm2", "permission": "read-only", "max_turns": 5}},
        "search": {"provider": "searxng", "base_url": url},  # Nothing leaves this machine.
    }
    (home / "config.yaml").write_text(json.dumps(config))
    question = "Use the read_file tool on note.txt, then tell me where the meeting is."
    done = subprocess.run(
        [sys.executable, "-m", "coterie", "run", "--agent", "reader", question],
        cwd=workspace,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "COTERIE_HOME": str(home)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    )
    passed = done.returncode == 0 and CITY in done.stdout
    print(f"{wire:<10} {'ok' if passed else 'FAILED'}: {done.stdout.strip()!r}", flush=True)
    return passed


def main():
    program = shutil.which("llama-server") or sys.exit(
        "Install llama.cpp: no llama-server on PATH."
    )
    passed = []
    with llama_server(program, model_file()) as url:
        for wire in WIRES:
            with tempfile.TemporaryDirectory() as folder:
                passed.append(turn(url, wire, Path(folder)))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
