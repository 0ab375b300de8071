import asyncio

from tests.support.clock import FakeClock

TWO = "agents:\n  a: {model: demo/x}\n  b: {model: demo/x}\n"


async def test_a_broken_edit_keeps_the_last_good_config(live, home):
    settings = live(TWO)
    good = settings.config
    for broken in (TWO + "  c: {modle: demo/x}\n", ""):
        home.config.write_text(broken)
        assert not await settings.refresh()
        assert settings.config is good
        assert "config.yaml" in settings.problem
    home.config.write_text(TWO + "# only a comment\n")
    assert not await settings.refresh()
    assert settings.config is good
    assert settings.problem is None


async def test_reordering_changes_the_default_agent(live, home):
    settings = live(TWO)
    home.config.write_text("agents:\n  b: {model: demo/x}\n  a: {model: demo/x}\n")
    assert await settings.refresh()
    assert list(settings.config.agents) == ["b", "a"]


async def test_watching_applies_each_file_despite_a_failing_listener(live, home):
    settings = live(TWO, clock=FakeClock(auto=True))
    changes = asyncio.Queue()
    settings.on_change(lambda: 1 / 0)
    settings.on_change(lambda: changes.put_nowait(None))
    watching = asyncio.create_task(settings.watch())
    try:
        home.config.write_text(TWO + "  c: {model: demo/x}\n")
        await changes.get()
        home.agent("c").mkdir(parents=True)
        home.soul("c").write_text("Curt.")
        await changes.get()
        home.env.write_text("A_KEY=1")
        await changes.get()
    finally:
        watching.cancel()
    assert settings.config.agents["c"].soul == "Curt."
    assert settings.secrets.get("A_KEY") == "1"
