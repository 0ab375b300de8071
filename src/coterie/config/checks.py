"""What types cannot say: names that must exist, and settings that only work together."""

import difflib
import ipaddress
import re
from collections.abc import Collection
from zoneinfo import ZoneInfo, available_timezones

from coterie.config.conventions import PASTED_SECRET
from coterie.config.known import Known
from coterie.config.mistakes import KeyPath, Report
from coterie.config.routes import CODING_AGENTS, is_coding_agent, route_problem
from coterie.config.secrets import is_placeholder, is_secret_name
from coterie.domain.names import suggest
from coterie.domain.projects import BUTLER
from coterie.domain.settings import AgentSettings, ChannelSettings, Config

_NAME = re.compile(r"\w(?:[\w-]{0,62}\w)?")
_HOST_GLOB = re.compile(r"[\w.*-]+")
_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]{1,5})?")
_EVERY_CHANNEL = ("type", "agent", "routes", "allow_from", "base_url")


def name_problem(name: str) -> str | None:
    """Names become folders, @mentions, and parts of routes and targets."""
    if _NAME.fullmatch(name):
        return None
    return "A name has up to 64 letters, digits and '_', with '-' allowed between them."


def agent_name_problem(name: str) -> str | None:
    if name.casefold() == "default":
        return "'/agent default' ends a switch, so no agent can have that name. Choose another."
    return name_problem(name)


def check_config(config: Config, known: Known, report: Report) -> None:
    _Checks(config, known, report).run()


class _Checks:
    def __init__(self, config: Config, known: Known, report: Report) -> None:
        self.config = config
        self.known = known
        self.report = report
        self.check = report.check

    def run(self) -> None:
        for name, agent in self.config.agents.items():
            self._agent(("agents", name), agent)
        for name, channel in self.config.channels.items():
            self._channel(name, channel)
        self._providers()
        self._subagents()
        self._mcp_servers()
        self._search()
        self._network()
        self._timezone()
        self._names()
        self._pins()

    def _pins(self) -> None:
        agents = [*self.config.agents, BUTLER]
        for pinned, label in self.config.workers.pins.items():
            key = ("workers", "pins", pinned)
            if not pinned.startswith("/") and pinned not in agents:
                hint = suggest(pinned, agents)
                self.check(key, f"Pin an agent, or a folder by its absolute path. {hint}")
            elif not label.strip() or "," in label:
                self.check(key, "Give one label, such as the name of the worker's host.")

    def _names(self) -> None:
        config = self.config
        sections: dict[KeyPath, Collection[str]] = {
            ("agents",): config.agents,
            ("channels",): config.channels,
            ("mcp_servers",): config.mcp_servers,
            ("a2a", "peers"): config.a2a.peers,
        }
        for section, names in sections.items():
            problem = agent_name_problem if section == ("agents",) else name_problem
            seen: dict[str, str] = {}
            for name in names:
                self.check((*section, name), problem(name))
                if (first := seen.setdefault(name.casefold(), name)) != name:
                    self.check((*section, name), f"Differs from '{first}' only by case. Rename it.")
        if config.butler.enabled and BUTLER in map(str.casefold, config.agents):
            self.check(("butler", "enabled"), f"An agent is named '{BUTLER}'. Rename it first.")
        for name in config.a2a.peers.keys() & config.agents.keys():
            self.check(("a2a", "peers", name), "An agent has this name too. Rename one of them.")

    def _providers(self) -> None:
        for name, provider in self.config.providers.items():
            key = ("providers", name)
            if name in CODING_AGENTS or "/" in name:
                self.check(key, "No route could reach a provider of this name. Rename it.")
            elif name not in self.known.providers and provider.base_url is None:
                hint = suggest(name, self.known.providers)
                self.check((*key, "base_url"), f"Required, as '{name}' is not a preset. {hint}")

    def _route(self, key: KeyPath, route: str | None, *, coding: bool = True) -> None:
        if route is None:
            return
        self.check(key, route_problem(route, self.config, self.known))
        if not coding and is_coding_agent(route):
            self.check(key, "A coding agent cannot stand here. Use PROVIDER/MODEL.")

    def _agent(self, key: KeyPath, agent: AgentSettings) -> None:
        self._route((*key, "model"), agent.model)
        self._route((*key, "reviewer_model"), agent.reviewer_model, coding=False)
        for index, route in enumerate(agent.fallbacks):
            self._route((*key, "fallbacks", index), route, coding=is_coding_agent(agent.model))
        toolsets = [*self.known.toolsets, *(f"mcp:{name}" for name in self.config.mcp_servers)]
        for index, toolset in enumerate(agent.toolsets):
            self.check((*key, "toolsets", index), _unknown("toolset", toolset, toolsets))
        for index, name in enumerate(agent.delegates_to or ()):
            self._delegate((*key, "delegates_to", index), name)
        if agent.home is not None:
            self.check((*key, "home"), self._target_problem(agent.home))
        elif agent.report_home == "all":
            self.check((*key, "home"), "Required by report_home. Add it, as CHANNEL:CONVERSATION.")

    def _delegate(self, key: KeyPath, name: str) -> None:
        if name in self.config.agents or name in self.config.a2a.peers:
            return
        members = [*self.config.agents, *self.config.a2a.peers]
        # A near miss is a typo. Another name may be an agent yet to be added, and grants nothing.
        if difflib.get_close_matches(name.casefold(), map(str.casefold, members), cutoff=0.75):
            self.check(key, _unknown("agent", name, members))
        else:
            self.report.warn(key, f"There is no agent '{name}' yet. {suggest(name, members)}")

    def _target_problem(self, target: str) -> str | None:
        channel, _, conversation = target.partition(":")
        if not all(conversation.split(":")):
            return "Write CHANNEL:CONVERSATION or CHANNEL:CONVERSATION:THREAD."
        return _unknown("channel", channel, self.config.channels)

    def _answerer(self, key: KeyPath, name: str | None) -> None:
        if name is None:
            return
        if (agent := self.config.agents.get(name)) is None:
            self.check(key, _unknown("agent", name, self.config.team))
        elif agent.archived:
            self.check(key, f"'{name}' is archived. Restore it, or name another agent.")

    def _channel(self, name: str, channel: ChannelSettings) -> None:
        key = ("channels", name)
        self._answerer((*key, "agent"), channel.agent)
        for conversation, agent in channel.routes.items():
            self._answerer((*key, "routes", conversation), agent)
        kinds = self.known.channel_types
        if (kind := kinds.get(channel.type)) is None:
            self.check((*key, "type"), _unknown("type", channel.type, kinds))
            return
        used = (*_EVERY_CHANNEL, *kind.required, *kind.optional)
        for field in channel.__struct_fields__:
            if field not in used and self.report.written(*key, field):
                message = f"A {channel.type} channel does not use this. It takes {', '.join(used)}."
                self.check((*key, field), message)
            elif field in kind.required and not getattr(channel, field):
                self.check((*key, field), f"A {channel.type} channel needs this. Add it.")
        for conversation in channel.routes:
            if not re.fullmatch(kind.route_pattern, conversation):
                message = f"This route can never match. Use {kind.route_hint}."
                self.check((*key, "routes", conversation), message)
        for sender in channel.allow_from:
            if not re.fullmatch(kind.sender_pattern, sender):
                message = f"'{sender}' can never match. Use {kind.sender_hint}, or `coterie pair`."
                self.check((*key, "allow_from"), message)
        for option, value in channel.options.items():
            self.check((*key, "options", option), _literal_problem(option, value))

    def _subagents(self) -> None:
        self._route(("subagents", "model"), self.config.subagents.model)
        for alias, route in self.config.subagents.models.items():
            self._route(("subagents", "models", alias), route)

    def _mcp_servers(self) -> None:
        for name, server in self.config.mcp_servers.items():
            key = ("mcp_servers", name)
            by_url = self.report.written(*key, "url")
            if by_url == self.report.written(*key, "command"):
                self.check(key, "Give either command or url.")
            for field in ("args", "env", "pass_env") if by_url else ("token_env",):
                if getattr(server, field):
                    needs = "command" if by_url else "url"
                    self.check((*key, field), f"Only a server with a {needs} uses this. Remove it.")
            for variable, value in server.env.items():
                if re.search(r"\$\{\w+\}|^\$\w+$", value):
                    message = "Variables are not expanded. List the name under pass_env."
                    self.check((*key, "env", variable), message)
                self.check((*key, "env", variable), _literal_problem(variable, value))

    def _search(self) -> None:
        search = self.config.search
        if search.provider == "searxng" and search.base_url is None:
            self.check(("search", "base_url"), "searxng needs the address of your instance.")
        if search.provider == "default" and search.key_env:
            self.check(("search", "key_env"), "The default search takes no key. Set provider.")

    def _network(self) -> None:
        for index, host in enumerate(self.config.network.allow_hosts):
            if not _HOST_GLOB.fullmatch(host) and ("/" in host or not _is_network(host)):
                message = "Write a host, such as example.org or *.example.org: no port or path."
                self.check(("network", "allow_hosts", index), message)
        for index, host in enumerate(self.config.network.allow_private):
            if not _HOST_AND_PORT.fullmatch(host) and not _is_network(host):
                message = "Write HOST, HOST:PORT or a range such as 10.0.0.0/8, with no '*'."
                self.check(("network", "allow_private", index), message)
        self._address(("http", "listen"), self.config.http.listen)
        if (metrics := self.config.telemetry.metrics_listen) is not None:
            self._address(("telemetry", "metrics_listen"), metrics)

    def _address(self, key: KeyPath, address: str) -> None:
        host, _, port = address.rpartition(":")
        if not (host and re.fullmatch(r"[0-9]{1,5}", port) and int(port) < 65536) or "/" in host:
            self.check(key, "Write HOST:PORT, such as 127.0.0.1:8484.")

    def _timezone(self) -> None:
        if (zone := self.config.timezone) is None:
            return
        try:
            ZoneInfo(zone)
        except KeyError, ValueError, OSError:
            self.check(("timezone",), _unknown("time zone", zone, sorted(available_timezones())))


def _unknown(what: str, name: str, valid: Collection[str]) -> str | None:
    return None if name in valid else f"Unknown {what} '{name}'. {suggest(name, valid)}"


def _literal_problem(name: str, value: str) -> str | None:
    secret = is_secret_name(name) and not is_placeholder(value) and not value.startswith(("/", "~"))
    return PASTED_SECRET if secret else None


def _is_network(text: str) -> bool:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return True
