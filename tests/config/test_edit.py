import asyncio

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coterie.config import splice
from coterie.config.edit import Append, Create, Remove, Secret, Set, Soul, edit
from coterie.config.mistakes import ConfigError
from coterie.domain.errors import Conflict, Invalid, NotFound
from coterie.domain.settings import DEFAULT_TOOLSETS

TEXT = """\
# My team
agents:
    lead:   # the boss
        model: demo/x     # cheap
        instructions: |
            Be brief.

        toolsets:
        - core   # files
        - memory
    # On call
    ops: {model: demo/x, max_turns: 3}

network:   # nothing yet
channels:
    wa: {type: whatsappagent, token_env: WA, allow_from: [+15551234]}
# The end
"""
LEAD, OPS = ("agents", "lead"), ("agents", "ops")
HOSTS = ("network", "allow_hosts")
SHARED_FIXTURES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (Set((*LEAD, "model"), "demo/y"), "demo/x     #", "demo/y     #"),
        (Set((*LEAD, "instructions"), "no"), "|\n            Be brief.", '"no"'),
        (Set((*LEAD, "max_turns"), 5), "- memory\n", "- memory\n        max_turns: 5\n"),
        (Set((*LEAD, "toolsets"), []), "\n        - core   # files\n        - memory", " []"),
        (Set((*OPS, "archived"), True), "3}", "3, archived: true}"),
        (Set(OPS, {"model": "demo/y"}), "demo/x, max_turns: 3", "demo/y"),
        (Set(("limits", "usd"), 5), "# The end", "limits:\n  usd: 5\n# The end"),
        (Create(("agents", "c"), {"model": "codex"}), "3}\n", "3}\n    c:\n      model: codex\n"),
        (Append((*LEAD, "toolsets"), "board"), "- memory\n", "- memory\n        - board\n"),
        (Append((*LEAD, "toolsets"), "core"), "", ""),
        (Append(HOSTS, "*.a.org"), "yet\n", 'yet\n  allow_hosts: ["*.a.org"]\n'),
        (Append(("channels", "wa", "allow_from"), "007"), "234]", '234, "007"]'),
        (Remove(OPS), "    ops: {model: demo/x, max_turns: 3}\n", ""),
        (Remove((*OPS, "max_turns")), ", max_turns: 3", ""),
        (Remove(("limits", "usd")), "", ""),
    ],
)
async def test_an_edit_touches_nothing_else(live, home, change, old, new):
    await edit(live(TEXT), change)
    assert home.config.read_text() == TEXT.replace(old, new)


async def test_edits_apply_at_once_and_a_list_starts_from_its_default(live):
    current = live(TEXT)
    await edit(current, Append((*OPS, "toolsets"), "browser"), Soul("ops", "Calm."))
    assert current.config.agents["ops"].toolsets == (*DEFAULT_TOOLSETS, "browser")
    assert current.config.agents["ops"].soul == "Calm."


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (Set((*LEAD, "permission"), "root"), ConfigError),
        (Remove((*LEAD, "model")), ConfigError),
        (Create(OPS, {"model": "demo/y"}), Conflict),
        (Soul("nobody", "x"), NotFound),
        (Soul("../up", "x"), Invalid),
        (Secret("A", "two\nlines"), Invalid),
        (Secret("TAKEN", "other"), Conflict),
    ],
)
async def test_a_refused_edit_writes_nothing(live, home, change, error):
    with pytest.raises(error):
        await edit(live(TEXT, TAKEN="x"), Secret("FIRST", "1"), change)
    assert home.config.read_text() == TEXT
    assert {path.name for path in home.root.iterdir()} == {"config.yaml", "run"}


async def test_a_refusal_names_a_line_only_for_a_mistake_that_is_in_the_file(live, home):
    current = live(TEXT)
    home.config.write_text(TEXT.replace("max_turns: 3", "max_turns: many"))
    with pytest.raises(ConfigError) as refused:
        await edit(current, Set((*LEAD, "permission"), "root"))
    edited, saved = str(refused.value).splitlines()
    assert edited.startswith("agents.lead.permission: ")
    assert saved.startswith(f"{home.config}:12: agents.ops.max_turns: ")


async def test_an_edit_does_not_spread_through_an_anchor(live):
    current = live("agents:\n  a: &base {model: demo/x}\n  b: *base\n")
    for name in "ab":
        with pytest.raises(Conflict, match="by hand"):
            await edit(current, Set(("agents", name, "permission"), "full"))


async def test_simultaneous_editors_lose_nothing(live):
    hosts = {f"h{number}.org" for number in range(8)}
    await asyncio.gather(*(edit(live(), Append(HOSTS, host)) for host in hosts))
    assert set(live().config.network.allow_hosts) == hosts


async def test_a_linked_config_stays_linked(live, home, tmp_path):
    (tmp_path / "dotfile.yaml").write_text("# mine\n")
    home.config.symlink_to(tmp_path / "dotfile.yaml")
    await edit(live(), Set(["timezone"], "UTC"))
    assert (tmp_path / "dotfile.yaml").read_text() == "# mine\ntimezone: UTC\n"


async def test_secrets_keep_their_neighbours(live, home):
    current = live(dotenv="# keys\n\nA=old\nB=2\nA=older\nC=3")
    await edit(current, Secret("A", " new\n"), Secret("B", None), Secret("D", "4"))
    assert home.env.read_text() == "# keys\n\nA='new'\nC=3\nD='4'\n"
    assert home.env.stat().st_mode & 0o777 == 0o600


@SHARED_FIXTURES
@given(st.text("a\\'\"$#{}= é", min_size=1).map(str.strip).filter(bool))
def test_any_secret_reads_back(live, value):
    current = live(dotenv="")
    asyncio.run(edit(current, Secret("A", value), Secret("B", "next")))
    assert (current.secrets.get("A"), current.secrets.get("B")) == (value, "next")


@given(st.sampled_from([LEAD, OPS, ("network",), ("new", "deep")]), st.text())
def test_any_text_reads_back(parent, value):
    key = (*parent, "instructions")
    edited = splice.put(TEXT, key, value)
    assert splice.get(edited, key) == value
    assert splice.get(splice.remove(edited, key), key) is None
