import pytest

from coterie.domain.subagents import Subagent
from coterie.tools.allowlist import permits


@pytest.mark.parametrize(
    ("tools", "disallowed", "name", "expected"),
    [
        (None, (), "shell", True),
        ((), (), "read_file", False),
        (("read_file",), (), "read_file", True),
        (("read_file",), (), "write_file", False),
        (("shell(git *)",), (), "shell", True),
        (None, ("shell(rm *)",), "shell", True),
        (("shell(git *)",), ("shell",), "shell", False),
        (("mcp__github__*",), (), "mcp__github__merge", True),
        (("mcp__github__*",), (), "mcp__gitlab__merge", False),
        (("mcp__github__*",), ("mcp__*__merge",), "mcp__github__merge", False),
    ],
)
def test_lists(tools, disallowed, name, expected):
    assert permits(Subagent(name="x", tools=tools, disallowed=disallowed), name) is expected


def test_an_agent_that_is_no_subagent_has_no_lists():
    assert permits(None, "shell")
