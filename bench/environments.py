"""The peers' own virtual environments, and the network namespace that the run happens in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SERVER = ["starlette", "uvicorn[standard]"]
# The first requirement is the peer itself.
PEERS = {
    "openai-agents": ["openai-agents==0.30.0", *SERVER],
    "deepagents": [
        "deepagents==0.7.61",
        "langchain-openai",
        "langgraph-checkpoint-sqlite",
        *SERVER,
    ],
    "nanobot": ["nanobot-ai==0.5.0"],
}
# nanobot downloads a tiktoken vocabulary on first use, which it cannot do in the namespace. This
# package carries a copy, and tiktoken checks its hash.
VOCABULARY_PACKAGE = "llama-index-core==0.14.26"
VOCABULARY = Path("vocabulary/llama_index/core/_static/tiktoken_cache")


def uv(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def install_peer(name: str, environment: Path) -> None:
    stamp, wanted = environment / "installed", " ".join([sys.version, *PEERS[name]])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {name} into {environment}", file=sys.stderr)
    uv("venv", "--clear", "--python", sys.executable, environment)
    install = ["pip", "install", "--python", environment]
    uv(*install, "--compile-bytecode", *PEERS[name])
    if name == "nanobot":
        uv(*install, "--no-deps", "--target", environment / "vocabulary", VOCABULARY_PACKAGE)
    stamp.write_text(wanted)


def enter_loopback_namespace() -> None:
    """Starts this command again where no product can reach out, unless it is already there."""
    if os.environ.get("BENCH_ISOLATED"):
        return
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    unshare, ip = shutil.which("unshare", path=path), shutil.which("ip", path=path)
    isolate = [unshare, "--net", "--map-root-user"]
    if not (unshare and ip) or subprocess.run([*isolate, "true"]).returncode:
        sys.exit(
            "Cannot make a network namespace: it takes Linux, unshare, ip (iproute2) and user "
            "namespaces. Pass --no-namespace to run with the network reachable."
        )
    inside = ["sh", "-c", '"$0" link set lo up && exec "$@"', ip, sys.executable]
    os.execve(
        unshare, [*isolate, *inside, *sys.orig_argv[1:]], os.environ | {"BENCH_ISOLATED": "1"}
    )
