"""One thread of one project, on a `Team`."""

import re

from coterie.actions.posting import Posting, post_in_thread, start_thread
from coterie.actions.projects import create_channel, create_project
from coterie.queries.projects import thread_messages
from tests.fakes.provider import Reply, call


def who(seen):
    """The name that a request's system prompt gives its agent."""
    found = re.match(r"You are (.+?), an agent", seen.system)
    return found and found[1]


def hand(*agents, task="Do it", **fields):
    return Reply(calls=[call("handoff", agent=agent, task=task, **fields) for agent in agents])


class Room:
    def __init__(self, team, project, channel):
        self.team, self.project, self.channel, self.thread = team, project, channel, None

    @classmethod
    async def open(cls, team, **settings):
        project = await create_project(team.core, "Shop", str(team.workspace), **settings)
        return cls(team, project, await create_channel(team.core, project.id, "general"))

    @property
    def core(self):
        return self.team.core

    async def post(self, text, **fields):
        """The first post starts the thread."""
        if self.thread:
            return await post_in_thread(self.core, self.thread, Posting(text, **fields))
        posted = await start_thread(self.core, self.channel.id, Posting(text, **fields))
        self.thread = posted.thread
        return posted

    async def ask(self, text, **fields):
        """The tasks that it started, once they have settled."""
        return [await self.team.settled(task) for task in (await self.post(text, **fields)).tasks]

    async def messages(self, *kinds):
        found = await self.core.db.read(lambda db: thread_messages(db, self.thread, 10_000))
        return [message for message in found if not kinds or message.kind in kinds]

    def heard(self, agent):
        """All that the agent's latest request held, but for its own replies."""
        seen = [seen for seen in self.team.fake.requests if who(seen) == agent][-1]
        return "\n".join(turn.text for turn in seen.messages if turn.role != "assistant")
