import os

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from coterie.config.edit import Secret
from coterie.config.first_run import Candidate, NoModel, set_up, write_team
from coterie.domain.errors import Conflict

CANDIDATES = [
    Candidate("anthropic", "ANTHROPIC_API_KEY", "big"),
    Candidate("deepseek", "DEEPSEEK_API_KEY", "chat"),
]


@pytest.fixture
def nowhere():
    return os.environ["OLLAMA_HOST"]  # A closed loopback port.


def ollama(capabilities):
    async def tags(request):
        remote = {"remote_host": "https://example.org"}
        models = [{"name": n, **(remote if "cloud" in n else {})} for n in capabilities]
        return web.json_response({"models": models})

    async def show(request):
        return web.json_response({"capabilities": capabilities[(await request.json())["model"]]})

    app = web.Application()
    app.add_routes([web.get("/api/tags", tags), web.post("/api/show", show)])
    return TestServer(app)


async def test_a_key_gives_a_commented_team(live, home, nowhere):
    settings = live(dotenv="DEEPSEEK_API_KEY=abc12345", ANTHROPIC_API_KEY="")
    found = await set_up(settings, CANDIDATES, nowhere)
    assert (found.route, found.source) == ("deepseek/chat", "DEEPSEEK_API_KEY")
    assert list(settings.config.agents) == ["lead", "researcher", "reviewer"]
    assert {agent.model for agent in settings.config.agents.values()} == {"deepseek/chat"}
    assert home.config.read_text().startswith("# ")
    with pytest.raises(Conflict):
        await write_team(settings, "anthropic/big")


async def test_two_first_runs_at_once_share_one_team(live, nowhere):
    both = [live(dotenv="DEEPSEEK_API_KEY=abc12345") for _ in range(2)]
    for settings in both:
        await set_up(settings, CANDIDATES, nowhere)
        assert "lead" in settings.config.agents


async def test_ollama_gives_a_local_model_that_takes_tools(live):
    settings = live()
    models = {"embed": ["embedding"], "big:cloud": ["tools"], "qwen3:8b": ["completion", "tools"]}
    async with ollama(models) as server:
        await set_up(settings, CANDIDATES, str(server.make_url("/v1")))
    assert settings.config.agents["lead"].model == "ollama/qwen3:8b"


async def test_ollama_without_such_a_model_is_explained(live):
    async with ollama({"old": None}) as server:
        with pytest.raises(NoModel, match=r"Ollama is running.*ollama pull"):
            await set_up(live(), CANDIDATES, str(server.make_url("")))


async def test_with_nothing_it_says_what_to_do(live, home, tmp_path, nowhere):
    (tmp_path / "codex").touch(0o755)
    with pytest.raises(NoModel) as caught:
        await set_up(live(PATH=str(tmp_path)), CANDIDATES, nowhere)
    for step in ("export ANTHROPIC_API_KEY=", "start Ollama", "model: codex", "coterie demo"):
        assert step in str(caught.value)
    assert [found.route for found in caught.value.suggestions] == ["codex"]
    assert not home.config.exists()


async def test_a_config_without_agents_keeps_its_settings(live):
    settings = live("agents: {}\ntimezone: UTC  # mine\n")
    await write_team(settings, "anthropic/big", Secret("ANTHROPIC_API_KEY", "abc12345"))
    assert (settings.config.timezone, len(settings.config.agents)) == ("UTC", 3)
    assert settings.secrets.get("ANTHROPIC_API_KEY") == "abc12345"
