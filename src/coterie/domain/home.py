"""Where things are inside $COTERIE_HOME."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    root: Path

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def env(self) -> Path:
        return self.root / ".env"

    @property
    def database(self) -> Path:
        return self.root / "state.db"

    @property
    def token(self) -> Path:
        return self.root / "token"

    @property
    def skills(self) -> Path:
        return self.root / "skills"

    @property
    def run(self) -> Path:
        """Locks, sockets and the address of the running server."""
        return self.root / "run"

    @property
    def worktrees(self) -> Path:
        return self.root / "worktrees"

    def agent(self, name: str) -> Path:
        return self.root / "agents" / name

    def soul(self, agent: str) -> Path:
        return self.agent(agent) / "SOUL.md"

    def workspace(self, agent: str) -> Path:
        return self.agent(agent) / "workspace"
