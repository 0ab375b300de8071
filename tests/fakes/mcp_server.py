"""An MCP server on the official SDK. Run it for stdio, with a number of extra tools."""

import asyncio
import json
import os
import subprocess
import sys

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations


def build(extra=0):
    server = MCPServer("shop", instructions="Prices are in cents.", log_level="CRITICAL")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def about() -> str:
        """Describe this process, after starting a child of it."""
        child = subprocess.Popen(["sleep", "120"], stdin=subprocess.DEVNULL)
        return json.dumps({"pid": os.getpid(), "child": child.pid, "env": dict(os.environ)})

    @server.tool()
    def photo() -> Image:
        """A picture."""
        return Image(data=b"\x89PNG", format="png")

    @server.tool()
    def refund() -> str:
        """Give a customer's money back."""
        raise ToolError("No such order")

    @server.tool()
    async def wait_for(path: str) -> str:
        """Make PATH.started, and answer once PATH exists."""
        open(f"{path}.started", "w").close()
        while not os.path.exists(path):
            await asyncio.sleep(0.01)
        return "there"

    @server.tool()
    def crash(path: str) -> str:
        """Have an effect, then die before answering."""
        with open(path, "a") as effects:
            effects.write("x")
        os._exit(3)

    for number in range(extra):
        server.add_tool(lambda: "ok", name=f"report.{number}", description=f"Report {number}.")
    return server


if __name__ == "__main__":
    build(int(sys.argv[1])).run()
