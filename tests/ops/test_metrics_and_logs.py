import json
import re
import subprocess
import sys

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from coterie.domain.spans import trace_id
from coterie.domain.tally import MAX_SERIES, Measure
from tests.fakes.provider import FakeProvider, Gate, HttpError, Reply
from tests.support.commands import Shell
from tests.support.scripts import obeying, order
from tests.support.server import bearer, in_process, serving
from tests.support.team import write_home

KEY = "sk-live-0123456789ABCDEFGHIJKLMN"


def samples(response):
    """By name and label values, as Prometheus's own parser reads them."""
    families = text_string_to_metric_families(response.raise_for_status().text)
    return {
        (sample.name.removeprefix("coterie_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


async def test_metrics_count_what_was_done_and_what_is_outstanding(tmp_path, either_store):
    gate = Gate()

    def script(seen):
        if "wait" in seen.last_user:
            return Reply("Late", hold=gate)
        return Reply("Done", usage=(100, 7, 40)) if seen.results else obeying(seen)

    prices = {"m": {"input_price": 1, "output_price": 2}}
    async with in_process(tmp_path, script, models=prices) as team:
        await team.ask(order("read_file", path="missing"))
        await team.say("wait"), await team.say("behind it")
        await gate.reached()
        found = samples(await team.http.get("/metrics"))
        (spent,) = (await team.http.get("/api/usage")).json()["usage"].values()
        async with httpx2.AsyncClient() as nobody:
            assert (await nobody.get(f"{team.url}/metrics")).status_code == 401
        gate.release()
    assert (found["tasks_running",], found["tasks_queued",], found["database_up",]) == (1, 1, 1)
    assert found["task_seconds_count", "lead", "answered", "message"] == 1
    assert found["model_call_seconds_count", "local/m", "ok"] == 2
    assert found["tool_call_seconds_bucket", "+Inf", "error", "read_file"] == 1
    assert found["tokens_total", "local/m", "cache_read"] == 40
    assert found["tokens_total", "local/m", "output"] == spent["output_tokens"]
    assert found["cost_usd_total", "local/m"] == pytest.approx(spent["usd"])


def test_a_bare_worker_serves_metrics_to_its_token(tmp_path):
    with FakeProvider() as fake:
        environ = write_home(tmp_path, fake, telemetry={"metrics_token_env": "SCRAPER"})
        shell = Shell(tmp_path, environ | {"SCRAPER": KEY})
        with shell.started("worker", "--metrics-listen", "127.0.0.1:0") as worker:
            url = re.search(r"http://\S+", worker.stderr.readline())[0]
            assert httpx2.get(url).status_code == 401
            assert httpx2.get(url, headers=bearer("wrong")).status_code == 401
            assert httpx2.get(url.replace("metrics", "healthz")).json() == {"status": "ok"}
            assert httpx2.get(url.replace("metrics", "api/tasks")).status_code == 404
            found = samples(httpx2.get(url, headers=bearer(KEY) | {"Host": "worker-1:9464"}))
            assert found["concurrency",] == 256


def test_the_number_of_series_is_bounded_and_nothing_goes_uncounted():
    measure = Measure("tokens", "", "model", "type")
    for number in range(5 * MAX_SERIES):
        measure.add(2, f"model-{number}", "input")
    assert len(measure.series) == MAX_SERIES + 1
    assert sum(series.total for series in measure.series.values()) == 10 * MAX_SERIES


def test_a_json_log_names_the_task_and_hides_secrets(tmp_path):
    def script(seen):
        return HttpError(400, f"No\n{KEY}") if "DO" not in seen.last_user else obeying(seen)

    config = {"agents": {"lead": {}, "aide": {}}, "telemetry": {"log_format": "json"}}
    with serving(tmp_path, script, env={"SHOP_API_KEY": KEY}, **config) as server:
        request = server.settled(server.say(order("delegate", agent="aide", task="x")))
        server.stop()
    records = [json.loads(line) for line in server.log.splitlines()]
    failures = [record for record in records if "No [redacted]" in record["message"]]
    assert len(failures) == 2  # The router's, which knows no task, and the task's own.
    for record in failures:
        assert (record["task_id"], record["agent"]) == (request["children"][0], "aide")
        assert (record["request_id"], record["trace_id"]) == (
            request["id"],
            trace_id(request["id"]),
        )


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_way_into_the_log_shows_a_secret(tmp_path, log_format):
    code = """if True:
        import logging, os, threading, warnings
        from coterie.app.application import load_settings
        from coterie.cli.logs import start_logging
        start_logging(load_settings(os.environ))
        key, library = os.environ["SHOP_API_KEY"], logging.getLogger("library")
        def fail(): raise ValueError(key)
        library.info("Below a warning")
        library.warning("Sent %s {braces}\\n2030-01-01 error: forged", key)
        library.warning("Wrong arguments %d", key)
        library.error("Broke", exc_info=ValueError(key))
        warnings.warn(key)
        thread = threading.Thread(target=fail); thread.start(); thread.join()
        fail()
    """
    with FakeProvider() as fake:
        environ = write_home(tmp_path, fake, telemetry={"log_format": log_format})
    argv, environ = [sys.executable, "-c", code], environ | {"SHOP_API_KEY": KEY}
    log = subprocess.run(argv, env=environ, capture_output=True, text=True).stderr
    assert KEY not in log
    assert log.count("[redacted]") == 5
    assert len([line for line in log.splitlines() if not line.startswith(" ")]) == 6
