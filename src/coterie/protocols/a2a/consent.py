"""Whether text may go to a peer. Every way of reaching one passes through here."""

from coterie.actions.approvals import StoredApprovers
from coterie.domain.approvals import Approval, Denial
from coterie.domain.execution import Job
from coterie.domain.settings import Permission
from coterie.domain.tasks import APPROVED, Ending, Outcome, Reason, Status, Wait, is_person
from coterie.domain.tools import Call, Intent, Risk
from coterie.protocols.a2a.peers import Peer
from coterie.store.database import Database
from coterie.tools.policy import judge


async def obstacle(
    db: Database, job: Job, peer: Peer, key: str, text: str, tainted: bool
) -> Outcome | Wait | None:
    """A configured peer is judged as a visit to its host, and any other as an outside effect."""
    seat, journal, approvers = job.seat, job.journal, StoredApprovers(db)
    if is_person(seat.task.requester) and not tainted:
        return None
    if seat.permission is Permission.READ_ONLY:
        why = f"You are read-only, and {peer.name} cannot be held to that. Report what to ask it."
        return Outcome(Ending.BLOCKED, error=why)
    intent = Intent(
        tool="a2a_send",
        risk=Risk.WEB if peer.configured else Risk.EXTERNAL,
        url=peer.url,
    )
    verdict = judge(intent, Call(seat, key, tainted, standing=await approvers.standing(seat)))
    if isinstance(verdict, Approval):
        read = " The task has read outside content." if tainted else ""
        reason = f"This text would be sent to {peer.url}.{read}"
        approval = Approval(rules=verdict.rules, reason=reason, preview=text, person_only=tainted)
        route = approvers.route(seat, approval, tainted)
        if not isinstance(route, Denial):
            asked = await journal.ask(f"{key}/approval", route)
            if (decision := await journal.outcome(asked)) is None:
                return Wait(Reason.PERSON, on=(asked,))
            word, _, note = decision.text.partition("\n")
            if word == APPROVED and decision.status is Status.DONE:
                return None
        verdict = route if isinstance(route, Denial) else Denial(f"Declined. {note}".strip())
    return Outcome(Ending.BLOCKED, error=f"Nothing was sent. {verdict.reason}") if verdict else None
