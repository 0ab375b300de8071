"""The benchmarks' large store must be one that real use could have left."""

from bench.large_store import WIDE_TREE, call, enlarge, reach, seed
from bench.trial import open_trial


async def test_the_copies_are_whole_requests_that_can_go_on(tmp_path):
    async with open_trial("coterie", tmp_path) as trial:
        sample = await seed(trial)
        enlarge(trial, sample, finished=40)
        await trial.start()

        spent = (await call(trial, "/api/usage?by=request"))["usage"]
        copies = [task for task in spent if task.startswith((sample.answered, sample.card))]
        assert len(copies) == 42 and {spent[task]["calls"] for task in copies} == {5}
        assert len((await call(trial, f"/api/tasks/{sample.tree}"))["children"]) == WIDE_TREE + 2

        questions = (await call(trial, "/api/inbox"))["items"]
        assert len(questions) == 6
        copied = questions[-1]
        await call(trial, f"/api/tasks/{copied['id']}/answer", text="Yes")
        await reach(trial, copied["request"], "done")
        await reach(trial, sample.waiting_chat, "waiting")
