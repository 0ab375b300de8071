"""Traces, through the official exporter to a collector on loopback."""

import json
import subprocess
import sys

import pytest

from coterie.actions import control
from coterie.app import application
from coterie.domain.models import Quote, Usage
from coterie.domain.spans import trace_id
from coterie.domain.tasks import Ending, Outcome
from tests.fakes.collector import FakeCollector
from tests.fakes.provider import Gate, HttpError, Reply, in_order
from tests.support.scripts import obeying, order
from tests.support.server import serving, wait_for
from tests.support.team import running

KEY = "sk-live-0123456789ABCDEFGHIJKLMN"


@pytest.fixture
def collector():
    with FakeCollector() as collector:
        yield collector


def tree_of(spans):
    """Each span as the names on the way down to it. It fails unless they form one tree."""
    by_id = {span.id: span for span in spans}
    assert len(by_id) == len(spans)
    assert len({span.trace for span in spans}) == sum(not span.parent for span in spans) == 1

    def path(span):
        return f"{path(by_id[span.parent])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))


async def test_a_request_and_its_child_are_one_tree_without_text(tmp_path, collector, either_store):
    agents = {"lead": {}, "aide": {}}
    telemetry = {"otlp_endpoint": collector.url}
    async with running(tmp_path, obeying, agents=agents, telemetry=telemetry) as team:
        brief = order("read_file", path="confidential-plan.txt")
        task = await team.ask(order("delegate", agent="aide", task=brief))
    lead, aide = "invoke_agent lead", "invoke_agent lead > invoke_agent aide"
    assert tree_of(collector.spans) == sorted(
        [
            *(lead, *[f"{lead} > run lead", f"{lead} > run lead > chat m"] * 2),
            f"{lead} > run lead > execute_tool delegate",
            *(aide, f"{aide} > run aide", *[f"{aide} > run aide > chat m"] * 2),
            f"{aide} > run aide > execute_tool read_file",
        ]
    )
    assert collector.spans[0].trace == trace_id(task.id)
    assert [span.name for span in collector.spans if span.failed] == ["execute_tool read_file"]
    assert b"confidential" not in collector.raw


async def test_a_model_call_follows_the_conventions(tmp_path, collector, monkeypatch):
    monkeypatch.setenv("OTLP_HEADERS", "Authorization=Bearer%20collector-key")
    telemetry = {"otlp_endpoint": f"{collector.url}/v1/traces", "otlp_headers_env": "OTLP_HEADERS"}
    script = in_order(HttpError(500), Reply("Hi", usage=(100, 7, 40)))
    async with running(tmp_path, script, telemetry=telemetry) as team:
        task = await team.ask("Hello")
    (chat,) = collector.named("chat m")
    assert chat.kind == 3  # CLIENT
    assert {key: value for key, value in chat.attributes.items() if key.startswith("gen_ai")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "local",
        "gen_ai.request.model": "m",
        "gen_ai.request.stream": True,
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 140,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 40,
        "gen_ai.usage.cache_write.input_tokens": 0,
        "gen_ai.agent.name": "lead",
        "gen_ai.conversation.id": task.session_id,
    }
    assert chat.resource["service.name"] == "coterie"
    assert collector.headers[0]["Authorization"] == "Bearer collector-key"


async def test_content_is_sent_on_request_and_without_secrets(tmp_path, collector, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    telemetry = {"otlp_endpoint": collector.url, "trace_content": True}
    async with running(tmp_path, obeying, telemetry=telemetry) as team:
        (team.workspace / "a.txt").write_text(f"pay with {KEY}")
        await team.ask(order("read_file", path="a.txt"))
    (tool,), (first, second) = collector.named("execute_tool read_file"), collector.named("chat m")
    assert "pay with [redacted]" in tool.attributes["gen_ai.tool.call.result"]
    ((asked,),) = (m["parts"] for m in json.loads(first.attributes["gen_ai.output.messages"]))
    assert (asked["type"], asked["id"]) == ("tool_call", tool.attributes["gen_ai.tool.call.id"])
    assert [m["role"] for m in json.loads(second.attributes["gen_ai.input.messages"])] == ["tool"]
    assert KEY.encode() not in collector.raw


async def test_a_retry_joins_the_trace_of_the_failure(tmp_path, collector):
    script = in_order(HttpError(401, "quoting the prompt"), "Fine")
    async with running(tmp_path, script, telemetry={"otlp_endpoint": collector.url}) as team:
        task = await team.ask("Hello")
        await control.retry(team.core, task.id)
        await team.settled(task.id)
    assert len(tree_of(collector.spans)) == 6
    assert [span.failed for span in collector.named("invoke_agent lead")] == [True, False]
    assert collector.named("chat m")[0].attributes["error.type"] == "ModelError"
    assert b"quoting" not in collector.raw


def test_a_trace_goes_on_through_kill_9(tmp_path, collector):
    gate = Gate()

    def script(seen):
        return Reply("Done", hold=gate) if seen.results else obeying(seen)

    with serving(tmp_path, script, telemetry={"otlp_endpoint": collector.url}) as server:
        task_id = server.say(order("glob", pattern="*"))
        gate.wait()
        wait_for(lambda: collector.named("execute_tool glob"))
        server.kill()
        gate.release()
        server.start()
        server.settled(task_id)
        server.stop()
    assert len(tree_of(collector.spans)) == 6
    died, finished = collector.named("run lead")
    assert (died.attributes["error.type"], finished.failed) == ("crashed", False)
    assert died.attributes["coterie.worker.id"] != finished.attributes["coterie.worker.id"]


async def test_sampling_keeps_or_drops_whole_requests(tmp_path, collector):
    telemetry = {"otlp_endpoint": collector.url, "trace_ratio": 0.5}
    async with running(tmp_path, telemetry=telemetry) as team:
        for number in range(20):
            await team.ask("Hello", key=f"k{number}")
    kept = {span.trace for span in collector.spans}
    assert 0 < len(kept) < 20
    assert len(collector.spans) == 3 * len(kept)


def test_a_collector_that_is_down_holds_up_nothing(tmp_path):
    with FakeCollector() as gone:
        pass
    with serving(tmp_path, telemetry={"otlp_endpoint": gone.url}) as server:
        assert server.settled(server.say("Hello"))["result"] == "ok"
        assert server.stop() == 0


def test_nothing_is_loaded_or_sent_unless_the_config_says(tmp_path, collector):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "FASTAPI_OTEL_AUTO_CONFIGURE": "true"}
    with serving(tmp_path, env=env) as server:
        server.settled(server.say("Hello"))
        server.stop()
    assert not collector.raw
    code = "import sys, coterie.app.routers, coterie.app.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"opentelemetry.sdk", "prometheus_client"} & {*loaded}


async def test_what_a_coding_agent_spends_is_a_model_call(tmp_path, collector, monkeypatch):
    class Program:
        async def run(self, job):
            await job.journal.reserve(Quote(input=10, output=10))
            job.journal.spend(Usage(model="codex/gpt", input=8, output=3, usd=0.5))
            await job.journal.sync()
            return Outcome(Ending.ANSWERED, "Done")

    monkeypatch.setattr(application, "coding_executors", lambda *_: {"codex": Program()})
    agents, telemetry = {"lead": {"model": "codex"}}, {"otlp_endpoint": collector.url}
    async with running(tmp_path, agents=agents, telemetry=telemetry) as team:
        await team.ask("Hello")
        assert await team.core.db.read(lambda db: db.column("SELECT usd FROM usage")) == [0.5]
    facts = collector.named("chat gpt")[0].attributes
    assert (facts["gen_ai.provider.name"], facts["coterie.cost_usd"]) == ("openai", 0.5)
