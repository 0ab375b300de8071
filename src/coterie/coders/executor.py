"""What every coding agent shares. Like the model loop, it goes on from the journal alone."""

from coterie.coders.bookmark import Bookmark
from coterie.coders.link import ProgramError
from coterie.coders.own_calls import OWN, stand_in
from coterie.coders.turn import Conversation, Halted, SessionLost, Turn
from coterie.domain.clock import Clock
from coterie.domain.entries import User
from coterie.domain.execution import Job
from coterie.domain.tasks import Ending, Outcome, Reason, Wait

_TEAM = (
    "The `coterie` MCP server has your team's tools. When a call is pending or needs approval, "
    "end your turn: you are resumed with its outcome. Your last message is your answer."
)


async def carry_on(job: Job, conversation: Conversation, clock: Clock) -> Outcome | Wait:
    journal, progress = job.journal, job.journal.progress
    route = job.chain[0]
    program = route if route.startswith("acp/") else route.partition("/")[0]
    answered = False
    while True:
        if stop := await _resolve(job):
            return stop
        await journal.take_steering()
        bookmark = Bookmark.of(journal.transcript, program)
        if bookmark.told == len(journal.transcript.messages):
            if progress.reply and not progress.reply.calls:
                return Outcome(Ending.ANSWERED, progress.reply.text)
            if answered:
                why = f"{route} ended its turn without an answer. Retry the task."
                return Outcome(Ending.EMPTY, progress.last_text, why)
            journal.record(User(f"[Now go on with this request: {job.seat.task.brief[:300]}]"))
        if stop := progress.overrun(job.max_turns):
            return stop
        parts = (job.persona, _TEAM, await job.briefing())
        instructions = job.seat.settings.secrets.redact("\n\n".join(filter(None, parts)))
        turn = Turn(job, bookmark, instructions, clock)
        try:
            await turn.run(conversation)
            answered = True
        except SessionLost:
            journal.record(Bookmark(program, bookmark.opening, in_turn=bookmark.in_turn).marker())
        except Halted:
            pass
        except ProgramError as error:
            # Its teammates' work is not dropped: it is tried again with their results.
            if not progress.asked:
                return Outcome(Ending.ERROR, turn.text, f"{route}: {error}")


async def _resolve(job: Job) -> Outcome | Wait | None:
    waits = []
    for call in list(job.journal.progress.open.values()):
        tool = stand_in(call, job.journal) if call.id.startswith(OWN) else None
        result = await job.toolbox.carry_out(call, tool)
        if isinstance(result, Outcome):
            return result
        if isinstance(result, Wait):
            waits.append(result)
    if not waits:
        return None
    of_person = any(wait.reason is Reason.PERSON for wait in waits)
    on = tuple(task for wait in waits for task in wait.on)
    return Wait(Reason.PERSON if of_person else Reason.CHILDREN, on)
