"""Our records in the protocol's types."""

from a2a import types as a2a

from coterie.domain.tasks import Status, Task
from coterie.protocols.a2a.parts import data_part, file_part
from coterie.queries.a2a import Standing, answers, history, takes_data
from coterie.store.database import Reader
from coterie.store.files import load_file


def task_view(
    db: Reader, standing: Standing, history_length: int | None = None, with_artifacts: bool = True
) -> a2a.Task:
    lines = history(db, standing.id)[-(history_length or 0) :] if history_length != 0 else []
    return a2a.Task(
        id=standing.id,
        context_id=standing.context,
        status=status_of(standing),
        history=[_message(standing, line.name, line.text, line.from_caller) for line in lines],
        artifacts=artifacts_of(db, standing.id) if with_artifacts else [],
    )


def status_of(standing: Standing) -> a2a.TaskStatus:
    status = a2a.TaskStatus(state=f"TASK_STATE_{standing.state.upper()}")
    status.timestamp.FromMilliseconds(standing.updated_ms)
    if standing.note:
        name = standing.question or f"{standing.id}/{standing.version}"
        status.message.CopyFrom(_message(standing, name, standing.note, False))
    return status


def artifacts_of(db: Reader, task_id: str) -> list[a2a.Artifact]:
    return [_artifact(db, task) for task in answers(db, task_id)]


def _artifact(db: Reader, task: Task) -> a2a.Artifact:
    assert task.outcome
    data = data_part(task.outcome.text)
    part = data if data and takes_data(db, task) else a2a.Part(text=task.outcome.text)
    text = [part] if task.outcome.text else []
    return a2a.Artifact(
        artifact_id=task.id,
        name="answer" if task.status is Status.DONE else "partial",
        parts=[*text, *(file_part(load_file(db, file.id)) for file in task.outcome.files)],
    )


def _message(standing: Standing, name: str, text: str, from_caller: bool) -> a2a.Message:
    return a2a.Message(
        message_id=name,
        context_id=standing.context,
        task_id=standing.id,
        role=a2a.Role.ROLE_USER if from_caller else a2a.Role.ROLE_AGENT,
        parts=[a2a.Part(text=text)],
    )
