"""Projects, their channels, and the roles that agents hold in their threads."""

from msgspec import Struct

BUTLER = "butler"
DEFAULT_MAX_RUNS = 4
ROLE = "role"  # The label of a task that runs in a role's session.


class Project(Struct, frozen=True):
    seq: int
    id: str
    name: str
    path: str  # Absolute, with symlinks resolved, as are the linked folders.
    linked: tuple[str, ...]
    max_runs: int
    default_delivery: bool
    archived: bool
    created_at: float

    @property
    def pool(self) -> str:
        return pool_of(self.id)


class Channel(Struct, frozen=True):
    seq: int
    id: str
    project_id: str
    name: str
    archived: bool
    created_at: float


class Role(Struct, frozen=True):
    """An agent's default role has the agent's own name."""

    agent: str
    name: str

    def __str__(self) -> str:
        return f"@{self.agent}" if self.name == self.agent else f"@{self.agent}:{self.name}"


def pool_of(project_id: str) -> str:
    return f"project/{project_id}"


def role_of(agent: str, name: str | None = None) -> Role:
    """Letter case does not tell roles apart."""
    name = (name or agent).casefold()
    return Role(agent, agent if name == agent.casefold() else name)
