"""An agent sends files along with its answer."""

from coterie.store.files import load_file
from tests.fakes.provider import Gate, Reply, call
from tests.support.team import running


def attaching(*paths, gate=None):
    def script(seen):
        if seen.results:
            return Reply(" | ".join(seen.results), hold=gate)
        return Reply(calls=[call("attach_file", path=path) for path in paths])

    return script


async def test_an_attached_file_comes_with_the_reply_across_a_restart(tmp_path):
    gate = Gate()
    async with running(tmp_path, attaching("보고서.csv", gate=gate)) as team:
        (team.workspace / "보고서.csv").write_bytes(b"a,b\r\n\xff")
        task_id = await team.say("Send the report")
        await gate.reached()
        await team.restart()
        gate.release()
        await team.settled(task_id)
        (sent,) = (await team.posts())[-1].files
        file = await team.core.db.read(lambda db: load_file(db, sent.id))
        assert (file.name, file.media_type, file.data) == ("보고서.csv", "text/csv", b"a,b\r\n\xff")


async def test_secrets_and_missing_files_are_not_attached(tmp_path):
    async with running(tmp_path, attaching("../home/token", "copy.txt", "none.txt")) as team:
        (team.workspace / "copy.txt").write_text((team.home / "token").read_text())
        token, copy, missing = (await team.ask("Send them")).outcome.text.split(" | ")
        assert token.startswith("Denied")
        assert "holds a secret" in copy
        assert "none.txt" in missing
        assert (await team.posts())[-1].files == ()


async def test_it_is_offered_only_where_a_file_can_arrive(tmp_path):
    async with running(tmp_path) as team:
        await team.ask("Hi")
        await team.ask("Hi", "openai:a", can_answer=False)
        await team.ask("Hi", "cli:a", origin=str(team.workspace))
        assert ["attach_file" in seen.tools for seen in team.fake.requests] == [True, False, False]
