"""A git worktree and a branch for each task that asks for one."""

from coterie.tools.worktrees.lifecycle import finish, prepare
from coterie.tools.worktrees.review import Branch, branches, discard, merge
from coterie.tools.worktrees.state import Worktree

__all__ = ["Branch", "Worktree", "branches", "discard", "finish", "merge", "prepare"]
