"""The benchmark must not reward a product that skips work, or call a miss a success."""

import json
from collections import defaultdict
from xml.etree import ElementTree

import pytest
from openai import AsyncOpenAI

from bench import chart, report, script
from bench.processes import Failure
from bench.rounds import run_of, take_turns
from bench.script import Order
from bench.targets import ROWS, Cell, judge
from bench.trial import open_trial
from bench.workloads import QUICK, all_at_once

ROW = {row.key: row for row in ROWS}


def user(order):
    return {"role": "user", "content": [{"type": "text", "text": f"It is noon. {order}"}]}


def tool(text):
    return {"role": "tool", "content": text}


def model_says(*messages):
    return script.reply(script.DIALECTS["coterie"], script.progress(reversed(messages)))


def test_the_right_answer_needs_every_tool_result_and_the_history():
    earlier, order = Order("say"), Order("read", 2)
    first, second = tool(script.fact(0)), tool(script.fact(1))
    expected = order.expected(earlier)
    assert model_says(user(earlier), user(order), first) == [("read_file", {"path": "note1.txt"})]
    assert model_says(user(earlier), user(order), first, second) == expected
    assert model_says(user(earlier), user(order), first, tool("No such file")) != expected
    assert model_says(user(order), first, second) != expected


async def test_the_official_client_reads_streamed_and_whole_replies(tmp_path):
    async with (
        open_trial("coterie", tmp_path) as trial,
        AsyncOpenAI(base_url=trial.product.model_url, api_key="none") as client,
    ):
        order = Order("say")
        whole = await client.chat.completions.create(model="m", messages=[user(order)])
        assert whole.choices[0].message.content == order.expected()
        fan = [user(Order("fan", 5))]
        async with client.chat.completions.stream(model="m", messages=fan) as stream:
            calls = (await stream.get_final_completion()).choices[0].message.tool_calls
        assert [json.loads(call.function.arguments)["agent"] for call in calls] == ["explore"] * 5
        assert (await trial.model())["first_request_bytes"] > len(str(order))


async def test_one_dropped_answer_leaves_no_time():
    async def job(number):
        if number == 3:
            raise ConnectionError

    with pytest.raises(Failure, match="1 of 5 dropped"):
        await all_at_once(job(number) for number in range(5))


async def test_products_take_turns_and_a_failed_round_gives_no_time(tmp_path):
    results, order = defaultdict(Cell), []

    def counting(name, count, fails=False):
        async def workload(trial, sizes):
            for number in range(count):
                order.append(name)
                yield name, number
            if fails:
                raise Failure("wrong answer")

        return run_of(workload, "coterie", QUICK, tmp_path, results)

    await take_turns([counting("a", 12), counting("b", 7, fails=True)])
    assert "".join(order) == "aaaaabbbbbaaaaabbaa"
    assert results["a", "coterie"].samples == list(range(12))
    assert results["b", "coterie"].samples == []


def results_of(key, **cells):
    return defaultdict(Cell, {(key, name): cell for name, cell in cells.items()})


@pytest.mark.parametrize(
    ("key", "ours", "expected"),
    [
        ("turn", Cell([5]), (0.5, "met")),
        ("turn", Cell([6]), (0.6, "missed")),
        ("turn", Cell([1], ["wrong answer"]), (None, "missed")),
        ("turn", Cell(), (None, "not run")),
        ("throughput", Cell([40]), (2, "missed")),
        ("throughput", Cell([60]), (3, "met")),
        ("memory", Cell([100]), (1, "missed")),
        ("attached", Cell([1]), (None, "no peer")),
    ],
)
def test_verdicts(key, ours, expected):
    results = results_of(key, coterie=ours, deepagents=Cell([10], ["dropped"]), nanobot=Cell([20]))
    assert judge(ROW[key], results) == expected


def test_the_table_and_the_chart_show_failures():
    results = results_of("turn", coterie=Cell([4, 6]), nanobot=Cell([], ["dropped"]))
    summary = report.summarise(ROWS, results, {"coterie": "1", "nanobot": "2"}, QUICK)
    assert "| plain turn, ms | 5 | 1 failed |" in report.markdown(summary)
    assert "1 failed" in "".join(ElementTree.fromstring(chart.svg(summary)).itertext())
