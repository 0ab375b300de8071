"""Seats and calls for testing a tool without the engine."""

from dataclasses import dataclass, field

from coterie.domain.home import Home
from coterie.domain.settings import AgentSettings, Config, Permission
from coterie.domain.tasks import OWNER, Grant, Spec, Status, Task
from coterie.domain.tools import Call, Seat


@dataclass
class FixedSecrets:
    values: dict = field(default_factory=dict)

    def get(self, name):
        return self.values.get(name)

    def names(self):
        return frozenset(self.values)

    def redact(self, text):
        for value in self.values.values():
            text = text.replace(value, "[redacted]")
        return text


@dataclass
class FixedSettings:
    config: Config = field(default_factory=Config)
    secrets: FixedSecrets = field(default_factory=FixedSecrets)


def make_seat(folder, permission="workspace", *, linked=(), subagent=None, secrets=None, **config):
    """A seat for agent `lead`, with its home and workspace made inside `folder`."""
    home, workspace = Home(folder / "home"), folder / "work"
    home.root.mkdir(exist_ok=True)
    workspace.mkdir(exist_ok=True)
    agent = AgentSettings(name="lead", model="local/m", permission=Permission(permission))
    settings = FixedSettings(Config(agents={"lead": agent}, **config), FixedSecrets(secrets or {}))
    grant = Grant(workspace=str(workspace), linked=tuple(map(str, linked)), approver=OWNER)
    task = Task(
        id="t_1", seq=1, kind="message", requester=OWNER, assignee="lead", brief="Hello",
        spec=Spec(agent="lead", grant=grant, subagent=subagent), parent_id=None, root_id="t_1",
        depth=0, session_id="s_1", thread_id=None, project_id=None, replies=False,
        background=False, pool=None, pool_size=0, priority=0, tainted=False,
        status=Status.RUNNING, waiting_on=None, waiting_detail="", epoch=1, crashes=0,
        first_entry=0, outcome=None, created_at=0, settled_at=None,
    )  # fmt: skip
    return Seat(task, agent, workspace, home, settings)


def make_call(seat, **fields):
    return Call(seat, key="t_1/1/call", **fields)
