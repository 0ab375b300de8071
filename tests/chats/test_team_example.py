"""Ask on Slack, delegate to marketing, hear back on Slack and in marketing's WhatsApp chat."""

import contextlib
import json
import re

import pytest

from tests.fakes.provider import FakeProvider, Gate, Reply, call
from tests.fakes.slack import FakeSlack
from tests.fakes.whatsapp import FakeWhatsApp
from tests.support.server import Server, wait_for
from tests.support.team import write_home

CONFIG = """
agents:
  orchestrator:
    model: anthropic/claude-opus-5-5 # the default toolsets include delegate and board
  marketing:
    model: anthropic/claude-sonnet-5-5
    home: wa-marketing:creator # its own WhatsApp chat
  sales:
    model: anthropic/claude-sonnet-5-5
    home: wa-sales:creator
    report_home: all # also "Working on: ..." when work starts
  support:
    model: anthropic/claude-sonnet-5-5
    home: wa-support:creator
channels:
  slack:
    type: slack
    app_token_env: SLACK_APP_TOKEN
    bot_tokens_env: [SLACK_BOT_TOKEN]
    agent: orchestrator
  wa-marketing:
    type: whatsappagent
    token_env: WA_MARKETING_KEY
    agent: marketing
  wa-sales:
    type: whatsappagent
    token_env: WA_SALES_KEY
    agent: sales
  wa-support:
    type: whatsappagent
    token_env: WA_SUPPORT_KEY
    agent: support
"""
SUMMARY = "Marketing says: Clicks are up."
REPORT = "Done: Campaign status?\n\nClicks are up.\n\nThe full result went to orchestrator."


class Example:
    """The config above, with only the addresses of the fakes added."""

    def __init__(self, folder, exits, allow_from=()):
        self.gates = {}
        self.slack = exits.enter_context(FakeSlack())
        chats = {"slack": self.slack}
        for agent in ("marketing", "sales", "support"):
            fake = FakeWhatsApp(variable=f"WA_{agent.upper()}_KEY")
            chats[f"wa-{agent}"] = exits.enter_context(fake)
            fake.say("hello", age=3600)  # So that it knows its creator.
        self.chats, self.marketing = chats, chats["wa-marketing"]
        model = exits.enter_context(FakeProvider(self.script))
        environ = write_home(folder, model) | {"ANTHROPIC_API_KEY": "sk-fake-key"}
        config = f"providers:\n  anthropic: {{base_url: '{model.origin}'}}{CONFIG}"
        for name, fake in chats.items():
            entry = f"  {name}:\n"
            config = config.replace(entry, f"{entry}    base_url: {fake.channel['base_url']}\n")
        if allow_from:
            config = config.replace("type: slack\n", f"type: slack\n    allow_from: {allow_from}\n")
        (folder / "home/config.yaml").write_text(config)
        secrets = [f"{key}={value}\n" for fake in chats.values() for key, value in fake.env.items()]
        (folder / "home/.env").write_text("".join(secrets))
        self.server = Server(folder, model, environ)
        exits.callback(self.server.kill)
        self.server.start()

    def script(self, seen):
        if "sonnet" in seen.model:
            knows = REPORT in "\n".join(seen.user_texts)
            return "As I said." if knows else Reply("Clicks are up.", hold=self.gates.get("child"))
        if seen.results:
            return Reply(f"Marketing says: {seen.results[0]}", hold=self.gates.get("summary"))
        delegate = call("delegate", agent="marketing", task="Campaign status?")
        return Reply(calls=[delegate], hold=self.gates.get("first call"))

    def run(self, *arguments, **options):
        done = self.server.command(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def pair(self):
        self.slack.say("hello")
        self.run("pair", re.search(r"pair (\w+)", wait_for(lambda: self.slack.texts)[0])[1])
        wait_for(lambda: len(self.slack.posts) == 2)
        self.slack.posts.clear()

    def ask(self):
        return self.slack.say("@bot what's up with the campaign?", chat=self.slack.group)

    def channels(self):
        return json.loads(self.run("channels", "--json"))

    def check_answered_once(self, thread):
        wait_for(lambda: self.slack.posts and self.marketing.posts)
        wait_for(lambda: not self.slack.unacknowledged)
        wait_for(lambda: not any(channel["queued"] for channel in self.channels()))
        assert [(post.thread, post.text) for post in self.slack.posts] == [(thread, SUMMARY)]
        assert self.marketing.texts == [REPORT]
        assert self.chats["wa-sales"].posts == self.chats["wa-support"].posts == []


@pytest.fixture
def exits():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def example(tmp_path, exits):
    return Example(tmp_path, exits, allow_from=[FakeSlack.owner])


def test_the_team_example_and_its_commands(tmp_path, exits):
    example = Example(tmp_path, exits)
    example.pair()
    example.check_answered_once(example.ask())
    example.marketing.say("What did you tell them?")
    wait_for(lambda: example.marketing.texts[1:] == ["As I said."])

    assert re.search(r"slack:U42 +Person U42 +paired", example.run("pair"))
    assert re.search(r"slack\.agent +orchestrator +<- wins", example.run("route", "slack:C100"))
    assert {channel["state"] for channel in example.channels()} == {"connected"}
    assert example.server.stop() == 0
    assert {channel["state"] for channel in example.channels()} == {"stopped"}
    for _ in range(2):
        example.run("send", "--id", "once", "wa-sales:creator", "-", input="**Hello**")
    assert re.search(r"wa-sales +whatsappagent +stopped +1 ", example.run("channels"))
    example.server.start()
    assert wait_for(lambda: example.chats["wa-sales"].texts) == ["*Hello*"]
    assert "Traceback" not in example.server.log


@pytest.mark.parametrize("stage", ["first call", "child", "summary"])
def test_kill_during_a_model_call(example, stage):
    gate = example.gates[stage] = Gate()
    thread = example.ask()
    gate.wait()
    if stage == "summary":
        wait_for(lambda: example.marketing.posts)
    example.server.kill()
    gate.release()
    example.slack.replay()  # As if no acknowledgement had arrived.
    example.server.start()
    example.check_answered_once(thread)
    assert len(example.server.fake.requests) == 4  # Only the interrupted call is repeated.


@pytest.mark.parametrize("platform", ["slack", "wa-marketing"])
@pytest.mark.parametrize("stage", ["before", "during"])
def test_kill_around_a_send(example, platform, stage):
    fake, gate = example.chats[platform], Gate()
    other = example.marketing if fake is example.slack else example.slack
    if stage == "during":
        fake.faults = [gate]
        thread = example.ask()
        gate.wait()
    else:
        example.gates["child"] = gate
        thread = example.ask()
        gate.wait()
        fake.go_down()
        wait_for(lambda: "failing" in example.server.log)
        gate.release()
    wait_for(lambda: other.posts)
    example.server.kill()
    gate.release()
    if stage == "before":
        fake.come_up()
    example.server.start()
    example.check_answered_once(thread)
    assert len(example.server.fake.requests) == 3
