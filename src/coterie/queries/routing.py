"""Who answers a chat. Live messages and `coterie route` both ask here."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from coterie.domain.errors import Invalid
from coterie.domain.settings import Config
from coterie.store.database import Reader
from coterie.threads.targets import Target
from coterie.threads.threads import find_thread, thread_id_for


class Rule(Struct, frozen=True):
    name: str
    agent: str | None  # None if it does not apply.


class Route(Struct, frozen=True):
    target: str
    agent: str
    because: str
    rules: tuple[Rule, ...]  # In order of precedence.


def route(db: Reader, config: Config, target: Target, team: str | None = None) -> Route:
    """`team` stands in for the Slack team of a conversation that has sent no message yet."""
    rules = tuple(_rules(db, config, target, team))
    for rule in rules:
        if rule.agent and rule.agent in config.team:
            return Route(str(target), rule.agent, rule.name, rules)
    raise Invalid("There is no agent to answer. Add one under `agents` in config.yaml.")


def _rules(db: Reader, config: Config, target: Target, team: str | None) -> Iterator[Rule]:
    channel = config.channels[target.channel]
    key = f"channels.{target.channel}"
    places = list(dict.fromkeys((target, replace(target, thread=None))))
    for place in places:
        thread = find_thread(db, thread_id_for(str(place)))
        yield Rule(f"/agent in {place}", thread.agent if thread else None)
    known = db.rows(
        "SELECT name, team FROM chat_conversations WHERE connector = ? AND conversation = ?"
        " ORDER BY name",
        *(target.channel, target.conversation),
    )
    names = dict.fromkeys([target.conversation, *(name for name, _ in known)])
    threads = [f"{name}:{target.thread}" for name in names if target.thread]
    for name in (*threads, *names):
        yield Rule(f"{key}.routes.{name}", channel.routes.get(name))
    if team := team or (known[0][1] if known else None):
        yield Rule(f"{key}.routes.{team} (its team)", channel.routes.get(team))
    elif channel.type == "slack" and any(name.startswith("T") for name in channel.routes):
        yield Rule("a route for its team, which is not known until it sends a message", None)
    yield Rule(f"{key}.agent", channel.agent)
    yield Rule("the default agent", next(iter(config.team), None))
