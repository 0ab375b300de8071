"""Calling the file and shell tools as the runner does: intent, judgement, then the call."""

import subprocess

from coterie.tools.core import LocalTools
from coterie.tools.policy import judge
from tests.support.seats import make_call


async def use(seat, name, fields=None, toolset=None, **arguments):
    """The policy's verdict if it has one, else what the tool returned."""
    tools = await (toolset or LocalTools()).tools(seat)
    (tool,) = (tool for tool in tools if tool.spec.name == name)
    call = make_call(seat, **(fields or {}))
    return judge(tool.intent(call, arguments), call) or await tool.run(call, arguments)


def put(path, content="text\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def make_repository(folder):
    put(folder / "README.md")
    git(folder, "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")
