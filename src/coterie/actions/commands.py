"""Chat commands, written once for every way in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from coterie.domain.names import no_such_agent, suggest
from coterie.domain.settings import AgentSettings, Config
from coterie.domain.tasks import STOPPED, Task, is_person
from coterie.domain.threads import Thread
from coterie.store.database import Tx
from coterie.tasks.rows import unsettled_in_thread
from coterie.tasks.settling import cancel, cancel_all
from coterie.threads.threads import start_afresh

HELP = {
    "/agents": "list the agents",
    "/agent NAME": "switch this conversation to an agent, in a fresh session",
    "/agent default": "go back to the usual agent",
    "/subagents": "list the sub-agents at work",
    "/subagents stop ID": "stop one",
    "/new": "start a fresh session",
    "/compact": "shorten this session's history to a summary",
    "/stop": "stop all work in this conversation",
    "/status": "show who answers and what is going on",
    "/help": "show this list",
}
_COMMAND = re.compile(r"/([A-Za-z]+)(?:[ \t]+([^\n]*))?")
_WITH_ARGUMENT = ("agent", "subagents")


def parse_command(text: str) -> tuple[str | None, str]:
    """A command's name and argument. Other text that starts with a slash is a message."""
    if match := _COMMAND.fullmatch(text.strip()):
        name, argument = match[1].lower(), (match[2] or "").strip()
        if name in _WITH_ARGUMENT or (f"/{name}" in HELP and not argument):
            return name, argument
    return None, ""


@dataclass(frozen=True)
class Command:
    tx: Tx
    config: Config
    thread: Thread
    agent: str
    allowed: Sequence[str] | None = None

    def run(self, name: str, argument: str) -> str:
        match name:
            case "agent" if argument:
                return self._switch(argument)
            case "agents" | "agent":
                return "\n".join(map(self._describe, self._team().values()))
            case "subagents":
                return self._subagents(argument.split())
            case "new":
                start_afresh(self.tx, self.thread, self.thread.agent)
                return "Started a fresh session."
            case "stop":
                return self._stop()
            case "status":
                return self._status()
            case _:
                return "\n".join(f"- `{command}`: {does}" for command, does in HELP.items())

    def _team(self) -> dict[str, AgentSettings]:
        team, allowed = self.config.team, self.allowed
        return {name: agent for name, agent in team.items() if allowed is None or name in allowed}

    def _describe(self, agent: AgentSettings) -> str:
        here = " (answers here)" if agent.name == self.agent else ""
        return f"- {agent.name}{here}: {agent.description or agent.model}"

    def _switch(self, wanted: str) -> str:
        if wanted.casefold() == "default":
            start_afresh(self.tx, self.thread, None)
            return "Back to the usual agent, in a fresh session."
        names = {name.casefold(): name for name in self._team()}
        if (name := names.get(wanted.removeprefix("@").casefold())) is None:
            return no_such_agent(wanted, names.values())
        start_afresh(self.tx, self.thread, name)
        return f"Now talking to {name}, in a fresh session."

    def _subagents(self, words: list[str]) -> str:
        tasks = unsettled_in_thread(self.tx, self.thread.id)
        working = {task.id: task for task in tasks if task.spec.grant.subagent}
        working = {key: task for key, task in working.items() if not is_person(task.assignee)}
        if not words:
            return "\n".join(map(_line, working.values())) or "No sub-agent is at work."
        if len(words) != 2 or words[0].lower() != "stop":
            return "Write `/subagents` to list them, or `/subagents stop ID`."
        if words[1] not in working:
            return f"No sub-agent {words[1]} is at work here. {suggest(words[1], working)}"
        cancel(self.tx, words[1], STOPPED)
        return f"Stopped {words[1]}."

    def _stop(self) -> str:
        tasks = [task.id for task in unsettled_in_thread(self.tx, self.thread.id)]
        stopped = cancel_all(self.tx, tasks, STOPPED)
        if not stopped:
            return "Nothing is running."
        return f"Stopped {stopped} task{'s' * (stopped != 1)}."

    def _status(self) -> str:
        agent = self.config.agents.get(self.agent)
        about = f" on {agent.model}, permission {agent.permission}" if agent else ""
        lines = list(map(_line, unsettled_in_thread(self.tx, self.thread.id)))
        where = f" This chat is `{self.thread.address}`." if self.thread.connector else ""
        return "\n".join(
            [f"{self.agent} answers here{about}.{where}", *(lines or ["Nothing is running."])]
        )


def _line(task: Task) -> str:
    state = f"waiting on {task.waiting_on}" if task.waiting_on else task.status
    detail = f" ({task.waiting_detail})" if task.waiting_detail else ""
    return f"- `{task.id}` {task.assignee}, {state}{detail}: {task.title}"
