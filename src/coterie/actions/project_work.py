"""What makes a task a project's: its folders, its pool, and that an archive takes no work."""

from msgspec.structs import replace

from coterie.domain.errors import Conflict
from coterie.domain.projects import ROLE, Project, Role
from coterie.domain.settings import Config
from coterie.domain.tasks import OWNER, Grant, Request, Spec, Status, Task
from coterie.domain.threads import Thread
from coterie.store.database import Reader, Tx, to_json
from coterie.tasks.settling import cancel_all
from coterie.threads.projects import channel_of, get_project, refuse_archived, why_read_only
from coterie.threads.threads import session_in


def project_request(
    project: Project, agent: str, brief: str, kind: str, spec: Spec | None = None
) -> Request:
    """A request that runs in the project's folders and counts toward its `max_runs`.

    Without `spec` it is the owner's. For an agent's, pass what `spec_for_teammate` gives.
    """
    refuse_archived(project)
    spec = spec or Spec(agent=agent, grant=Grant(approver=OWNER))
    grant = replace(spec.grant, workspace=project.path, origin=project.path, linked=project.linked)
    return Request(
        to=agent,
        brief=brief,
        kind=kind,
        spec=replace(spec, grant=grant),
        project=project.id,
        pool=project.pool,
        pool_size=project.max_runs,
    )


def in_role(request: Request, thread: Thread, role: Role) -> Request:
    """The request, in the role's session and answered in its thread."""
    own = "" if role.name == role.agent else f"In this thread you are {role}."
    spec = replace(request.spec, labels={ROLE: role.name}, instructions=own)
    session = session_in(thread, role.agent, role.name)
    return replace(request, spec=spec, session=session, thread=thread.id, replies=True)


def refuse_if_archived(db: Reader, config: Config, task: Task) -> None:
    """For whatever would give an existing task more work."""
    if task.project_id and (why := _why_read_only(db, get_project(db, task.project_id), task)):
        raise Conflict(why)
    if (agent := config.agents.get(task.spec.agent)) and agent.archived:
        raise Conflict(f"The agent '{agent.name}' is archived. Restore it to give it work.")


def keep_to_project(tx: Tx, task: Task) -> None:
    """An engine observer: however a task came to be queued, its project's settings hold."""
    if task.project_id is None or task.status is not Status.QUEUED:
        return
    project = get_project(tx, task.project_id)
    if why := _why_read_only(tx, project, task):
        cancel_all(tx, [task.id], why)
        return
    if task.pool == project.pool and task.pool_size != project.max_runs:
        tx.execute("UPDATE tasks SET pool_size = ? WHERE id = ?", project.max_runs, task.id)
    follow_folders(tx, task, project)


def follow_folders(tx: Tx, task: Task, project: Project) -> None:
    """Its next run works in the project's folders as they are now. A worktree stays put."""
    grant = replace(task.spec.grant, linked=project.linked)
    if grant.workspace == grant.origin and not task.spec.worktree:
        grant = replace(grant, workspace=project.path, origin=project.path)
    if task.session_id and grant != task.spec.grant:
        spec = to_json(replace(task.spec, grant=grant))
        tx.execute("UPDATE tasks SET spec = ? WHERE id = ?", spec, task.id)


def _why_read_only(db: Reader, project: Project, task: Task) -> str | None:
    return why_read_only(project, channel_of(db, task.thread_id) if task.thread_id else None)
