"""Presets, keys, prices and plugins."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price

from coterie.domain.models import ModelError, Usage
from coterie.domain.settings import Config, ModelSettings, ProviderSettings
from coterie.models.catalog import Facts
from coterie.models.endpoints import find_endpoint
from coterie.models.presets import PRESETS, plugin_names
from tests.fakes.provider import FakeProvider
from tests.support.seats import FixedSecrets, FixedSettings


def endpoint(name, environment=None, **entry):
    config = Config(providers={name: ProviderSettings(**entry)})
    return find_endpoint(name, FixedSettings(config, FixedSecrets(environment or {})))


@pytest.mark.parametrize("name", PRESETS)
async def test_each_preset_answers_with_its_key_and_has_a_price(rig, name):
    preset = PRESETS[name]
    rig.configure(name)
    if preset.key_env:
        rig.fake.key = rig.settings.secrets.values[preset.key_env] = f"key-of-{name}"
    assert (await rig.ask(f"{name}/{preset.model or 'm'}")).text == "ok"
    assert rig.fake.requests[0].wire == preset.wire
    assert rig.meter.spent[0].usd == 0 if preset.local else rig.meter.spent[0].usd > 0


@pytest.mark.parametrize("name", ["chat/gpt-5", "anthropic/claude-of-tomorrow"])
async def test_an_unknown_price_is_not_zero(rig, name):
    rig.configure("anthropic")
    await rig.ask(name)
    assert rig.meter.spent[0].usd is None


@pytest.mark.parametrize("fresh", [10, 300_000])
@pytest.mark.parametrize(
    "ref", ["anthropic/claude-sonnet-4-5", "openai/gpt-6.1-sol", "gemini/gemini-2.5-pro"]
)
def test_costs_agree_with_the_price_list(ref, fresh):
    name, model = ref.split("/")
    usage = Usage(model=ref, input=fresh, output=700, cache_read=5000, cache_write=300)
    listed = ListedUsage(
        input_tokens=fresh + 5300, output_tokens=700, cache_read_tokens=5000, cache_write_tokens=300
    )
    price = calc_price(listed, model, provider_id=PRESETS[name].catalog)
    cost = Facts(model, endpoint(name), ModelSettings()).cost(usage, time.time())
    assert cost == pytest.approx(float(price.total_price))


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://box.test/v1/", "https://box.test/v1"),
    ],
)
def test_ollama_host(host, url):
    assert endpoint("ollama", {"OLLAMA_HOST": host}).base_url == url


def test_ollama_is_known_by_its_port_under_any_name():
    assert endpoint("box", base_url="http://box.test:11434/v1").wire == "ollama"
    assert endpoint("box", base_url="http://box.test:11434/v1", type="openai").wire == "openai"


@pytest.mark.parametrize(("name", "wire"), [("openai", "openai"), ("anthropic", "anthropic")])
async def test_the_usual_address_variables(rig, name, wire):
    url = rig.fake.origin if name == "anthropic" else rig.fake.url
    rig.settings.secrets.values[PRESETS[name].url_env] = url
    assert endpoint(name, rig.settings.secrets.values).loopback
    await rig.ask(f"{name}/m")
    assert rig.fake.requests[0].wire == wire


@pytest.mark.parametrize("url", ["127.0.0.1:9/v1", "http://[", "http://127.0.0.1:port"])
async def test_an_address_variable_that_is_no_url(rig, url):
    rig.settings.secrets.values["OPENAI_BASE_URL"] = url
    assert rig.router.describe("openai/m").window
    with pytest.raises(ModelError, match="OPENAI_BASE_URL is not a URL"):
        await rig.ask("openai/m")


def test_a_hosted_preset_is_known_by_its_address_and_keeps_its_key_to_itself():
    mine = endpoint("mine", {"MISTRAL_API_KEY": "k"}, base_url="https://api.mistral.ai/v1/")
    assert (mine.preset, mine.key) == (PRESETS["mistral"], None)
    assert endpoint("mistral").needs_key


async def test_keys_are_asked_for_by_name_and_never_shown(rig, model):
    rig.configure(model[:4], key_env="MY_KEY")
    rig.fake.key = "the-right-key"
    await rig.router.warm([model, "nonsense", "claude-code/x"])
    for key in (None, "the-wrong-key", "curly”quote"):
        rig.settings.secrets = FixedSecrets({"MY_KEY": key} if key else {})
        with pytest.raises(ModelError, match="MY_KEY") as caught:
            await rig.ask(model)
        assert str(key) not in str(caught.value)
    rig.settings.secrets = FixedSecrets({"MY_KEY": "the-right-key\n"})
    assert (await rig.ask(model)).text == "ok"


async def test_a_vendors_variables_reach_no_other_server(rig, model, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"):
        for vendor in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{vendor}_{name}", "X-Team: private")
    await rig.ask(model)
    assert "private" not in str(rig.fake.requests[0].headers)


async def test_an_edit_applies_to_the_next_call(rig):
    await rig.ask("chat/m")
    with FakeProvider(lambda seen: seen.wire) as other:
        models = {"m": ModelSettings(window=9000)}
        rig.configure("chat", type="anthropic", base_url=other.url, models=models)
        assert (await rig.ask("chat/m")).text == "anthropic"
    assert rig.router.describe("chat/m").window == 9000


async def test_a_misspelt_provider(rig):
    with pytest.raises(ModelError, match="Did you mean anthropic"):
        await rig.ask("antropic/m")


async def test_a_plugin(rig, tmp_path, monkeypatch):
    (tmp_path / "parrot_plugin.py").write_text(
        "class Parrot:\n"
        "    def __init__(self, settings): pass\n"
        "    async def reply(self, attempt, draft): draft.say('Polly')\n"
    )
    info = tmp_path / "parrot-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: parrot\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[coterie.providers]\nparrot = parrot_plugin:Parrot\ndead = parrot_plugin:Gone\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert plugin_names() >= {"parrot", "dead"}
    assert (await rig.ask(["dead/m", "parrot/m"])).text == "Polly"
    assert rig.meter.spent[0].usd is None


def test_only_what_a_model_needs_is_imported():
    program = """
import asyncio, sys
from coterie.domain.clock import SystemClock
from coterie.models.router import Router
from tests.support.seats import FixedSettings
def heavy(): print(*sorted({"openai", "anthropic", "genai_prices"} & set(sys.modules)), end=";")
heavy()
asyncio.run(Router(FixedSettings(), SystemClock()).warm(["ollama/m"]))
heavy()
"""
    root = Path(__file__).parents[2]
    output = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=root)
    assert output == ";openai;"
