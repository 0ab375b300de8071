"""Routing, health, and channels that come and go with the config."""

import pytest

from coterie.actions.channels import connect, replace_secret, set_home
from coterie.app import doctor
from coterie.app.application import load_settings
from coterie.config.edit import Remove, Secret, Set, edit
from coterie.domain.errors import Conflict, Invalid
from coterie.queries.routing import route
from coterie.threads.targets import resolve_target
from tests.fakes.chat import until
from tests.fakes.provider import FakeProvider
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.support.chats import chatting
from tests.support.team import eventually, running, write_home

NAMES = ["first", "by-channel", "by-team", "by-route", "by-switch"]
AGENTS = {name: {"model": f"local/{name}"} for name in NAMES}


async def explained(team, target):
    config = team.core.config
    return await team.core.db.read(lambda db: route(db, config, resolve_target(db, config, target)))


async def test_each_rule_wins_in_turn_and_the_explanation_agrees(tmp_path):
    settings = {"agent": "by-channel", "routes": {"C100": "by-route", "T1": "by-team"}}
    async with chatting(
        tmp_path, lambda seen: seen.model, AGENTS, slack=(FakeSlack, settings)
    ) as team:
        slack, answers = team.chats["slack"], []

        async def ask():
            root = slack.say("@bot who?", chat="C100")
            await team.quiet()
            assert (await explained(team, f"slack:C100:{root}")).agent == slack.texts[-1]
            answers.append(slack.texts[-1])

        for command in ("agent by-switch", "agent default"):
            slack.command(command, chat="C100")
            await ask()
        for key in (("routes", "C100"), ("routes", "T1"), ("agent",)):
            await edit(team.core.settings, Remove(("channels", "slack", *key)))
            await ask()
        assert answers == NAMES[::-1]
        assert slack.connections == 1


async def test_a_topic_and_a_persons_direct_messages_can_be_routed(tmp_path):
    channels = {
        "tg": (FakeTelegram, {"routes": {"-1001": "by-team", "-1001:7": "by-route"}}),
        "slack": (FakeSlack, {"routes": {"U42": "by-route"}}),
    }
    async with chatting(tmp_path, lambda seen: seen.model, AGENTS, **channels) as team:
        for topic in ("7", "8"):
            team.chats["tg"].say("@coterie_bot who?", chat="-1001", topic=topic)
            await team.quiet()
        team.chats["slack"].say("who?")
        await team.quiet()
        assert team.chats["tg"].texts == ["by-route", "by-team"]
        assert team.chats["slack"].texts == ["by-route"]
        assert (await explained(team, "slack:D42")).because == "channels.slack.routes.U42"


@pytest.mark.parametrize(
    ("platform", "key"),
    [(FakeSlack, "#general"), (FakeSlack, "c100"), (FakeTelegram, "@ops"), (FakeWhatsApp, "+4912")],
)
def test_a_route_that_can_never_match_fails_at_load(tmp_path, platform, key):
    with platform() as fake, FakeProvider() as model:
        channel = fake.channel | {"routes": {key: "lead"}}
        with pytest.raises(Invalid, match="can never match"):
            load_settings(write_home(tmp_path, model, channels={"chat": channel}))


@pytest.mark.parametrize("platform", [FakeSlack, FakeTelegram])
@pytest.mark.parametrize("sender", ["@kim", "*"])
def test_a_sender_that_can_never_match_fails_at_load(tmp_path, platform, sender):
    with platform() as fake, FakeProvider() as model:
        channel = fake.channel | {"allow_from": [sender]}
        with pytest.raises(Invalid, match="can never match"):
            load_settings(write_home(tmp_path, model, channels={"chat": channel}))


async def test_telegram_ids_may_be_written_as_numbers(tmp_path):
    async with chatting(tmp_path, tg=(FakeTelegram, {"allow_from": [42]})) as team:
        team.chats["tg"].say("hello")
        assert (await team.chats["tg"].posted())[0].text == "ok"


@pytest.mark.parametrize("target", ["tg", "tg:", "tg:42:", "tg:4 2", "gt:42"])
async def test_a_bad_target_is_refused(tmp_path, target):
    async with chatting(tmp_path, tg=(FakeTelegram, {})) as team:
        with pytest.raises(Invalid, match=r"CHANNEL:CONVERSATION|no channel 'gt'"):
            await explained(team, target)


async def test_a_channel_follows_edits_to_its_secret_and_its_entry(tmp_path):
    async with chatting(tmp_path, tg=(FakeTelegram, {})) as team:
        settings, telegram = team.core.settings, team.chats["tg"]
        assert (await team.in_state("tg", "connected")).detail == "@coterie_bot"
        await edit(settings, Secret("TG_TOKEN", None))
        assert "TG_TOKEN is not set" in (await team.in_state("tg", "failing")).detail
        assert [verdict async for verdict, _ in doctor.channels(settings)] == ["problem"]
        await replace_secret(settings, "tg", "TG_TOKEN", f" {telegram.token}\n")
        await team.in_state("tg", "connected")

        entry = telegram.channel | {"allow_from": ["42"]}
        await edit(settings, Remove(("channels", "tg")))
        released = "SELECT lease_until = 0 FROM connectors"
        await eventually(lambda: team.core.db.read(lambda db: db.value(released)))
        telegram.say("while it was off")
        await edit(settings, Set(("channels", "tg"), entry))
        await telegram.posted_with("ok")


async def test_a_channel_that_another_server_holds_is_left_to_it(on_sqlite, tmp_path):
    async with chatting(tmp_path, slack=(FakeSlack, {})) as team:
        slack, write = team.chats["slack"], team.core.db.write
        await team.in_state("slack", "connected")
        await write(lambda tx: tx.execute("UPDATE connectors SET holder='b', lease_until=1e12"))
        await until(lambda: slack.sockets[0].closed)
        slack.say("hello")
        await team.chat_clock.sleep(30)
        assert slack.connections == 1
        await write(lambda tx: tx.execute("UPDATE connectors SET lease_until = 1"))
        await slack.posted_with("ok")


async def test_connecting_puts_the_secret_in_env_and_only_its_name_in_the_config(tmp_path):
    async with running(tmp_path) as team:  # No connector runs, so no platform is called.
        settings = team.core.settings
        tokens = {"app_token_env": "xapp-1-secret", "bot_tokens_env": "xoxb-1-secret"}
        await connect(settings, "work", "slack", tokens)
        key = {"token_env": "wa-secret"}
        await connect(settings, "wa-lead", "whatsappagent", key, agent="lead", home="creator")
        channels = settings.config.channels
        assert settings.secrets.get(channels["work"].bot_tokens_env[0]) == "xoxb-1-secret"
        assert settings.secrets.get(channels["wa-lead"].token_env) == "wa-secret"
        assert "secret" not in (team.home / "config.yaml").read_text().replace(str(tmp_path), "")
        assert settings.config.agents["lead"].home == "wa-lead:creator"

        before = (team.home / ".env").read_text()
        with pytest.raises(Conflict):
            await connect(settings, "work", "telegram", key)
        with pytest.raises(Invalid, match="empty or has spaces"):
            await connect(settings, "tg", "telegram", {"token_env": " "})
        assert (team.home / ".env").read_text() == before

        await set_home(settings, "lead", "work:C1", "all")
        assert settings.config.agents["lead"].report_home == "all"
        await set_home(settings, "lead", None, "results")
        assert settings.config.agents["lead"].home is None
