"""How the SDKs load. That takes a new process, since the tests have imported them whole."""

import subprocess
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import pytest

from tests.fakes.provider import FakeProvider, HttpError, in_order
from tests.support.team import running, write_home

_TURNS = """
import asyncio, os, sys
from pathlib import Path
from tests.support.team import Team

async def main(sdk):
    team = Team(Path(os.environ["COTERIE_HOME"]).parent, None, dict(os.environ))
    await team.start()
    refused, answered = await team.ask("One"), await team.ask("Two")
    await team.stop()
    assert "Scripted failure" in refused.outcome.error, refused.outcome
    assert answered.outcome.text == "Hello", answered.outcome
    assert f"{sdk}._client" in sys.modules and f"{sdk}.lib.streaming" not in sys.modules
    assert sum(name.startswith(f"{sdk}.") for name in sys.modules) < int(sys.argv[2])

asyncio.run(main(sys.argv[1]))
"""
_EVERYTHING = """
import sys
from coterie.models.sdks import defer_sdk
sdk, client = sys.argv[1:]
defer_sdk(sdk)
exec(f"from {sdk} import {client} as first")
exec(f"from {sdk} import *; from {sdk}.types import *")
assert first is globals()[client] and APIStatusError and not hasattr(sys.modules[sdk], "absent")
assert first(api_key="none", base_url="http://127.0.0.1:9").models.list
"""


def python(code, *arguments, **options):
    argv = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("sdk", "most_modules"), [("openai", 200), ("anthropic", 1500)])
def test_answers_and_errors_need_little_of_the_sdk(tmp_path, sdk, most_modules):
    with FakeProvider(in_order(HttpError(400), "Hello")) as fake:
        python(_TURNS, sdk, str(most_modules), env=write_home(tmp_path, fake, wire=sdk))


@pytest.mark.parametrize("names", [("openai", "AsyncOpenAI"), ("anthropic", "AsyncAnthropic")])
def test_a_plugin_can_still_use_all_of_it(names):
    python(_EVERYTHING, *names)


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_a_call_survives_another_thread_being_halfway_through_httpx(
    tmp_path, monkeypatch, wire
):
    async with running(tmp_path, lambda seen: "Hello", wire=wire) as team:
        await team.ask("Load the SDK")
        half = module_from_spec(ModuleSpec("httpx", None))
        half.__spec__._initializing = True
        monkeypatch.setitem(sys.modules, "httpx", half)
        outcome = (await team.ask("Again")).outcome
        monkeypatch.undo()
        assert outcome.text == "Hello", outcome
