import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coterie.config.mistakes import ConfigError
from coterie.domain.settings import Config, Permission

LEAD = "agents:\n  lead:\n    model: anthropic/big\n"
TEAM = """\
providers:
  local: {type: openai, base_url: "http://127.0.0.1:8080/v1", key_env: LOCAL_KEY}
agents:
  lead:
    model: local/some-model   # the default agent
    fallbacks: [deepseek/deepseek-chat]
    permission: read-only
    workspace: ~/code/shop
    home: wa:creator
    report_home: off
  ops: {model: claude-code, toolsets: [core, "mcp:tracker"], delegates_to: [lead]}
channels:
  wa: {type: whatsappagent, token_env: WA_KEY, agent: lead, allow_from: [+15551234, 0123]}
  slack:
    type: slack
    app_token_env: SLACK_APP_TOKEN
    bot_tokens_env: [SLACK_BOT_TOKEN]
    routes: {T0123456: ops}
mcp_servers:
  tracker: {command: tracker, args: [--port, 80], env: {base_url: x, DEBUG: true}}
limits: {tokens: 20_000_000, usd: 2.5}
timezone: Asia/Seoul
"""


def test_no_file_is_an_empty_config(live):
    assert live().config == Config()


def test_a_team_loads_with_its_text_as_written(live, home, tmp_path):
    home.agent("lead").mkdir(parents=True)
    home.soul("lead").write_text("Be brief.\n")
    config = live(TEAM).config
    lead = config.agents["lead"]
    assert (lead.name, lead.soul, lead.report_home) == ("lead", "Be brief.", "off")
    assert lead.permission is Permission.READ_ONLY
    assert lead.workspace == str(tmp_path / "code/shop")
    assert config.channels["wa"].allow_from == ("+15551234", "0123")
    assert config.mcp_servers["tracker"].env == {"base_url": "x", "DEBUG": "true"}
    assert (config.limits.tokens, config.limits.usd) == (20_000_000, 2.5)


def test_the_examples_in_the_docs_load(live):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        assert live(example).config != Config()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEAM,
        TEAM.replace("    home:", "    description:\n    home:"),
        TEAM.replace("\n", "\r\n"),
        "---\n" + TEAM.replace("\n", "  \n\n"),
        TEAM.replace("read-only", "Read-Only").replace("report_home: off", "report_home: false"),
    ],
)
def test_a_file_as_editors_save_it_reads_the_same(live, home, saved):
    clean = live(TEAM).config
    home.config.write_bytes(saved.encode())
    assert live().config == clean


def test_every_mistake_comes_at_once_with_its_line(mistakes, home):
    found = mistakes(
        """
        agents:
          lead:
            modle: anthropic/big
            permission: readonly
            toolsets:
              - core
              - memroy
          ops:
            model: antropic/big
            max_turns: 0
        limit: {}
        """,
        "A=1\n\nnot a pair\n",
    )
    assert [(m.file.name, m.line) for m in found] == [
        (".env", 3),
        *(("config.yaml", line) for line in (3, 4, 7, 9, 10, 11)),
    ]
    hints = re.findall(r"Did you mean '(.*?)'", str(ConfigError(found)))
    assert hints == ["model", "read-only", "memory", "anthropic", "limits"]
    assert str(found[3]).startswith(f"{home.config}:7: agents.lead.toolsets[1]: ")


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("    model: anthropic/other", "Already set on line 3"),
        ("    fallbacks: [big]", "not a route"),
        ("    fallbacks: [codex]", "coding agent"),
        ("    fallbacks: anthropic/small", "Must be a list"),
        ("    toolsets:", "Needs a list"),
        ("    toolsets: ['mcp:none']", "Unknown toolset"),
        ("    delegates_to: [leed]", "Did you mean 'lead'"),
        ("    home: wa:creator", "Unknown channel 'wa'"),
        ("    home: wa", "CHANNEL:CONVERSATION"),
        ("    report_home: all", "Required by report_home"),
        ("    workspace: code", "full path"),
        ("    soul: kind", "SOUL.md"),
        ("    archived: maybe", "true or false"),
        ("    description: a: b", "Not valid YAML"),
        ("    description: !include x", "tags"),
        ("\tdescription: a", "tab"),
        ("    description:\xa0a\n    effort: low", "Line 4 has a no-break space"),
        ("  ops: {}", "required"),
        ("  ops: {model: acp/none}", "acp_agents"),
        ("  ../up: {model: demo/x}", "A name has"),
        ("  default: {model: demo/x}", "/agent default"),
        ("  Lead: {model: demo/x}", "only by case"),
        ("providers: {mine: {}}", "not a preset"),
        ("providers: {mine: {base_url: 'localhost:80'}}", "Must be a URL"),
        ("channels: {c: {type: slak}}", "Did you mean 'slack'"),
        ("channels: {c: {type: whatsappagent}}", "needs this"),
        ("channels: {c: {type: whatsappagent, token_env: A, app_token_env: B}}", "does not use"),
        ("channels: {c: {type: whatsappagent, token_env: A, agent: nobody}}", "Unknown agent"),
        (
            "channels: {c: {type: slack, app_token_env: A, bot_tokens_env: [B], "
            "routes: {'#general': lead}}}",
            "can never match",
        ),
        ("mcp_servers: {s: {}}", "either command or url"),
        ("mcp_servers: {s: {command: x, token_env: A}}", "Only a server with a url"),
        ("mcp_servers: {s: {command: x, env: {A: '${A}'}}}", "pass_env"),
        ("subagents: {models: {haiku: nowhere/x}}", "Unknown provider"),
        ("search: {provider: searxng}", "address"),
        ("limits: {usd: .nan}", "a number"),
        ("limits: {tasks: 1.5}", "whole number"),
        ("limits: {depth: -1}", "greater than 0"),
        ("network: {allow_hosts: ['https://example.org/']}", "Write a host"),
        ("network: {allow_private: ['*.lan']}", "no '*'"),
        ("http: {listen: 8484}", "HOST:PORT"),
        ("timezone: Europe/Pariss", "Did you mean 'Europe/Paris'"),
        ("---\nlimits: {}", "Not valid YAML"),
    ],
)
def test_one_mistake_gives_one_message(mistakes, addition, message):
    (found,) = mistakes(LEAD + addition + "\n")
    assert message in found.message
    assert found.line in (2, 4, 5)


@pytest.mark.parametrize(
    "template",
    [
        "providers: {anthropic: {api_key: %s}}",
        "providers: {anthropic: {key_env: %s}}",
        "providers: {anthropic: {base_url: 'https://me:%s@example.org'}}",
        "mcp_servers: {s: {command: x, env: {API_TOKEN: %s}}}",
        "database: {url_env: 'postgresql://me:%s@db/x'}",
    ],
)
@pytest.mark.parametrize("secret", ["sk-ant-" + "aB3" * 10, "f3" * 16])
def test_a_pasted_secret_is_refused_and_not_repeated(mistakes, template, secret):
    (found,) = mistakes(template % secret)
    assert ".env" in found.message
    assert secret not in str(found)


def test_delegating_to_an_agent_yet_to_come_is_a_warning(live):
    (warning,) = live(LEAD + "    delegates_to: [research]\n").warnings
    assert "config.yaml:4" in warning
    assert "no agent 'research'" in warning


def test_anchors_share_settings(live):
    agents = live("""
        agents:
          a: &base {model: demo/x, max_turns: 3, permission: ask}
          b: {max_turns: 9, <<: *base}
    """).config.agents
    assert (agents["b"].permission, agents["b"].max_turns) == ("ask", 9)


@pytest.mark.parametrize("text", ["limits: &a {<<: *a}", "agents: " + "[" * 600, "a: \x00"])
def test_endless_or_binary_yaml_is_refused(mistakes, text):
    assert len(mistakes(text)) == 1


def test_a_file_that_is_not_utf8_says_so(mistakes, home):
    home.config.write_bytes(LEAD.encode("utf-16"))
    assert "UTF-8" in mistakes()[0].message


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    st.integers(0, len(TEAM)), st.integers(0, 12), st.text(" \n:-[]{},&*!?|'\"#%a1/", max_size=4)
)
def test_any_slip_gives_a_well_typed_config_or_a_message(live, at, cut, typed):
    try:
        config = live(TEAM[:at] + typed + TEAM[at + cut :]).config
    except ConfigError as error:
        assert all(mistake.line for mistake in error.mistakes)
    else:
        assert msgspec.convert(msgspec.to_builtins(config), Config) == config
