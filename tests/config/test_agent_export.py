import json

import pytest
from msgspec.structs import replace

from coterie.config.agent_export import export_agent, import_agent, read_export
from coterie.config.edit import Remove, Set, Soul, edit
from coterie.domain.errors import Conflict, Invalid

CONFIG = """
agents:
  lead: {model: demo/x}
  ops:
    model: anthropic/big
    fallbacks: [deepseek/small]
    permission: full
    workspace: ~/shop
    delegates_to: [lead]
    instructions: "Deploy.\\nThen report."
"""


def exported(**changes):
    file = {"format": "coterie-agent", "version": 1, "name": "ops"}
    return json.dumps({**file, "settings": {"model": "gone/x"}, **changes}).encode()


async def test_an_agent_survives_the_trip_without_its_workspace(live):
    settings = live(CONFIG)
    await edit(settings, Soul("ops", "침착하게."))
    offer = read_export(export_agent(settings, "ops").encode("utf-8-sig"))
    assert "runs any command" in offer.preview()[0]
    assert "Delegates to: lead" in offer.preview()[-1]
    copy = await import_agent(settings, offer, name="copy")
    assert copy == replace(settings.config.agents["ops"], name="copy", workspace=None)


async def test_no_secret_or_local_path_leaves(live, tmp_path):
    settings = live(CONFIG, "DEPLOY_TOKEN=hunter2hunter2")
    await edit(settings, Soul("ops", f"Use hunter2hunter2 in {tmp_path}/shop/a, {tmp_path}/b."))
    soul = json.loads(export_agent(settings, "ops"))["soul"]
    assert soul == "Use [redacted] in <workspace>/a, ~/b."
    await edit(settings, Soul("ops", "Use ghp_" + "A1b2" * 9))
    with pytest.raises(Invalid, match="holds a key"):
        export_agent(settings, "ops")


async def test_nothing_is_overwritten_unless_asked(live):
    settings, offer = live(CONFIG), read_export(exported())
    workspace = settings.config.agents["ops"].workspace
    with pytest.raises(Conflict):
        await import_agent(settings, offer, model="demo/y")
    agent = await import_agent(settings, offer, model="demo/y", replace=True)
    assert agent == replace(offer.agent, model="demo/y", workspace=workspace)
    await edit(settings, Soul("ops", "Kept."))
    await edit(settings, Remove(("agents", "ops")), Set(["timezone"], "UTC"))
    with pytest.raises(Conflict, match=r"SOUL\.md"):
        await import_agent(settings, offer, model="demo/y")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"{", "damaged"),
        (b"[]", "not an exported agent"),
        (exported(version=2), "Upgrade"),
        (exported(settings={"model": "demo/x", "workspace": "/"}), "cannot set 'workspace'"),
        (exported(settings={"model": "demo/x", "permission": "root"}), "permission"),
        (exported(settings={"model": "demo/x\x1b[2A"}), "control characters"),
        (exported(name="../up"), "A name has"),
        (exported(name="new"), "Unknown provider 'gone'"),
    ],
)
async def test_a_bad_file_changes_nothing(live, data, message):
    settings = live(CONFIG)
    before = settings.config
    with pytest.raises(Invalid, match=message):
        await import_agent(settings, read_export(data))
    assert live().config == before
