import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML, YAMLError

from coterie.config.agent_files.definitions import parse
from coterie.domain.errors import Invalid
from coterie.tools.command_patterns import refusal
from tests.support.outside import public_data


def markdown(head, body="Role."):
    return parse(f"---\n{head}\n---\n{body}\n", Path("helper.md"))


def toml(text):
    return parse(f'developer_instructions = "Role."\n{text}\n', Path("helper.toml"))


def read(path):
    return parse(path.read_text(), path)


@pytest.mark.parametrize(
    "head",
    [
        "tools: Read, Grep",
        "tools: read_file, grep  # no more",
        "Tools:Read Grep",
        "tools:\xa0Read,\xa0Grep",
        'tools: ["Read", "Grep"]',
        "tools: 'Read, Grep,'",
        "tools:\n  - Read\n  # - Bash\n  - 'Grep'",
        "tools:\n- Read\n- Grep",
        "tools: >-\n  Read,\n  Grep",
        "tools:\n  read: true\n  grep: true\n  bash: false",
        "allowed-tools: Read, Grep",
        "  name: x\n  tools: Read, Grep",
        "tools: Read, Grep, Bash\ntools: Read, Grep, Edit",
        "description: 'never closed\ntools: Read, Grep",
    ],
)
def test_ways_to_list_tools(head):
    assert markdown(head).tools == ("read_file", "grep")


@pytest.mark.parametrize(
    "head",
    [
        "name: x\ntols: Read",
        "name: x\ndisalowedTools: Bash",
        "name: x\ntools Read",
        "name: x\ntools = Read",
        "description: y\n  tools: Read",
        "description: y\n<example>\n</example>\ntols: Read",
        "description: y\n---\ntools: Read",
        "tools:",
        "tools: everything but Bash",
        "tools: Bash(git log:*, Read",
        "tools: Read(./src/**), Bash()",
    ],
)
def test_a_limit_that_cannot_be_read_gives_no_tools_and_is_reported(head):
    agent = markdown(head)
    assert agent.tools == ()
    assert agent.ignored


def test_a_colon_and_star_end_at_a_word_as_in_claude_code():
    reviewer = markdown("tools: Bash(git diff:*)")
    assert not refusal(reviewer, "git diff") and not refusal(reviewer, "git diff --stat")
    assert refusal(reviewer, "git difftool -x make")
    builder = markdown("disallowedTools: Bash(su:*)")
    assert refusal(builder, "su root") and not refusal(builder, "cat summary.md")


def test_patterns_and_servers_are_translated():
    agent = markdown(
        "tools: Bash(git diff:*), Bash(ls [ab], c), mcp__docs, mcp__git__log\n"
        "disallowedTools: Read(.env), Writ, Bash(rm:*), Task, Jump"
    )
    assert agent.tools == (
        "shell(git diff *)",
        "shell(ls [[]ab], c)",
        "mcp__docs__*",
        "mcp__git__log",
    )
    assert agent.disallowed == ("read_file", "write_file", "shell(rm *)", "delegate")
    assert agent.ignored == ("Jump",)


def test_fields_are_honoured_or_listed():
    agent = markdown(
        'description: "Say \\"hi\\" to #ops"\nmaxTurns: 12\nmodel: haiku\neffort: High\n'
        "isolation: worktree\nbackground: true\nskills: [a, b]\npermissionMode: bypassPermissions\n"
        "hooks:\n  Stop:\n    - command: x\nmcpServers:\n  s:\n    tools: [a]\nauthor: me",
        body="One.\n\n---\n\nTwo.",
    )
    assert (agent.name, agent.description) == ("helper", 'Say "hi" to #ops')
    assert (agent.max_turns, agent.model, agent.effort) == (12, "haiku", "high")
    assert (agent.worktree, agent.background, agent.skills) == (True, True, ("a", "b"))
    assert (agent.role, agent.tools) == ("One.\n\n---\n\nTwo.", None)
    assert agent.ignored == ("permissionMode", "hooks", "mcpServers", "author")


@pytest.mark.parametrize(
    ("text", "read_only"),
    [
        ('sandbox_mode = "read-only"', True),
        ('sandbox_mode = "raed-only"', True),
        ('[mcp_servers.s]\nsandbox_mode = "read-only"', True),
        ('sandbox_mode = "workspace-write"', False),
        ("", False),
    ],
)
def test_codex_sandbox_mode(text, read_only):
    assert toml(text).read_only is read_only


@pytest.mark.parametrize("text", ["---\nname: x\nRole.", "# Title\n---\nname: x\n---\nRole."])
def test_misplaced_front_matter_is_an_error(text):
    with pytest.raises(Invalid, match="front matter"):
        parse(text, Path("x.md"))


def test_other_documents_are_not_agents():
    assert markdown("title: Notes") is None
    assert parse("[tool.x]\na = 1", Path("pyproject.toml")) is None


@given(st.lists(st.text(" \t:-[]{}|>'\"#ab<", max_size=12), max_size=6))
def test_no_description_widens_the_tools(lines):
    try:
        agent = markdown("description: " + "\n".join(lines) + "\ntools: Read")
    except Invalid:
        return
    assert agent.tools in ((), ("read_file",))


def test_the_awkward_public_shapes():
    found = {p.stem: read(p) for p in public_data("agent-files", "awkward").iterdir()}
    assert found.pop("README") is None
    assert {stem: (a.name, a.tools, a.disallowed, a.ignored) for stem, a in found.items()} == {
        "colon-in-description": ("log-reader", ("read_file", "grep"), (), ()),
        "unindented-description": ("release-checker", ("read_file", "glob"), (), ("color",)),
        "star-tools": ("Odd Jobs", None, ("shell",), ()),
        "foreign-tools": ("ported", (), (), ("codebase", "usages", "problems")),
        "patterns-and-commas": (
            "patterns-and-commas",
            ("read_file", "shell(git log *)", "mcp__tracker__search"),
            (),
            ("Agent(explore, general)",),
        ),
    }
    assert found["colon-in-description"].description.endswith('"why is checkout slow?"')
    assert found["unindented-description"].description.endswith("</example>")
    assert found["patterns-and-commas"].max_turns == 4


def test_public_markdown_agents_agree_with_a_yaml_reader():
    ours = {"Read": "read_file", "Write": "write_file", "Edit": "edit_file", "Bash": "shell"}
    ours |= {"Grep": "grep", "Glob": "glob", "WebFetch": "web_fetch", "WebSearch": "web_search"}
    checked = 0
    for path in public_data("agent-files").glob("*+*/**/*.md"):
        text, agent = path.read_text(), read(path)
        if not text.startswith("---\n"):
            assert agent is None
            continue
        head, _, body = text[4:].partition("\n---\n")
        try:
            fields = YAML(typ="safe").load(head)
        except YAMLError:
            fields = dict(line.split(": ", 1) for line in head.splitlines())
        assert (agent.name, agent.role) == (fields.get("name", path.stem), body.strip())
        assert agent.description == fields["description"].strip()
        if (tools := fields.get("tools")) is None:
            assert agent.tools is None
        else:
            names = [name.strip() for name in tools.split(",")] if tools else []
            expected = [ours.get(n, n) for n in names if n in ours or n.startswith("mcp__")]
            assert [tool.removesuffix("__*") for tool in agent.tools] == expected
            assert {n for n in names if ours.get(n, n) not in expected} <= set(agent.ignored)
        checked += 1
    assert checked > 350


def test_public_codex_agents():
    paths = list(public_data("agent-files").rglob("*.toml"))
    assert len(paths) == 172
    for path in paths:
        table, agent = tomllib.loads(path.read_text()), read(path)
        assert (agent.name, agent.role) == (table["name"], table["developer_instructions"].strip())
        assert agent.read_only == (table["sandbox_mode"] == "read-only")
        assert (agent.tools, agent.effort) == (None, table["model_reasoning_effort"])


def test_another_products_tool_is_no_misspelling():
    agent = markdown("disallowedTools: Write, Edit, NotebookEdit, LSP")
    assert agent.disallowed == ("write_file", "edit_file")
