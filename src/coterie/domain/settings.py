"""The owner's settings, once `coterie.config` has checked them.

The comment beside or above a field is its entry in docs/settings.md. After a change, run
scripts/settings_docs.py.
"""

from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

DEFAULT_TOOLSETS = ("core", "memory", "skills", "delegate", "board")

Effort = Literal["low", "medium", "high", "max"]
Wire = Literal["openai", "anthropic", "responses", "ollama"]


class Permission(StrEnum):
    """From least to most authority."""

    READ_ONLY = "read-only"
    ASK = "ask"
    WORKSPACE = "workspace"
    FULL = "full"


_RANK = {permission: rank for rank, permission in enumerate(Permission)}


def lowest(*permissions: Permission) -> Permission:
    return min(permissions, key=_RANK.__getitem__)


class ModelSettings(Struct, frozen=True, kw_only=True):
    """Facts about one model that override what Coterie knows. Prices are dollars per million."""

    window: int | None = None  # Its context window, in tokens.
    max_output: int | None = None  # The most tokens in one reply.
    images: bool | None = None  # Whether it takes images.
    pdf: bool | None = None  # Whether it takes PDFs.
    input_price: float | None = None  # For tokens sent.
    output_price: float | None = None  # For tokens written.


class ProviderSettings(Struct, frozen=True, kw_only=True):
    """An entry of `providers`. Under a preset's name, what is unset comes from the preset."""

    type: Wire | None = None  # The API format. `openai` is Chat Completions.
    base_url: str | None = None  # Required unless NAME is a preset.
    key_env: str | None = None  # The variable that holds its key, if it needs one.
    timeout: float = 600  # Seconds of silence before a call fails.
    models: Mapping[str, ModelSettings] = {}  # By the model's id.


class AgentSettings(Struct, frozen=True, kw_only=True):
    name: str  # Its key in `agents`.
    model: str  # `PROVIDER/MODEL`, `claude-code[/MODEL]`, `codex[/MODEL]` or `acp/NAME`.
    fallbacks: tuple[str, ...] = ()  # Models to try next.
    description: str = ""  # What teammates read when they choose whom to ask.
    display_name: str = ""  # The name shown to people.
    instructions: str = ""  # Standing instructions.
    soul: str = ""  # The text of its SOUL.md.
    permission: Permission = Permission.WORKSPACE  # What it may do without asking.
    # Who decides the calls that need approval.
    approvals: Literal["human", "reviewer", "reviewer_then_human"] = "human"
    reviewer_model: str | None = None  # Unset, the reviewer runs on the agent's own models.
    # A full path, or `~/PATH`. Unset is `agents/NAME/workspace` in the home.
    workspace: str | None = None
    # The others are `browser`, `schedule`, `a2a` and `mcp:NAME`.
    toolsets: tuple[str, ...] = DEFAULT_TOOLSETS
    # The only agents and peers that it may ask, each under its own permission. Unset is anyone,
    # under at most this agent's.
    delegates_to: tuple[str, ...] | None = None
    home: str | None = None  # Its home chat: `CHANNEL:CONVERSATION[:THREAD]`.
    report_home: Literal["results", "all", "off"] = "results"  # What it posts there unasked.
    max_turns: int = 200  # Model calls in one run.
    effort: Effort | None = None  # Unset is the model's own default.
    daily_usd: float | None = None  # Its daily cap in dollars.
    daily_tokens: int | None = None  # Its daily cap in tokens.
    archived: bool = False  # It is kept, but takes no work.

    @property
    def chain(self) -> tuple[str, ...]:
        return (self.model, *self.fallbacks)


# Fields that come from elsewhere, and so cannot be set in the file.
FILLED_IN = {AgentSettings: ("name", "soul")}


class ButlerSettings(Struct, frozen=True, kw_only=True):
    """An agent named `butler`, which takes the project messages that reach nobody else."""

    enabled: bool = False  # While it is, the Butler is the last of `agents`.
    display_name: str = "집사"  # The name shown to people.
    instructions: str = ""  # Standing instructions.


class SubagentSettings(Struct, frozen=True, kw_only=True):
    model: str | None = None  # For built-in and file-defined sub-agents.
    models: Mapping[str, str] = {}  # From a model as an agent file names it to `PROVIDER/MODEL`.
    max_parallel: int = 5  # Sub-agents at once, for each of the caller's sessions.
    # `ask` passes their approvals to the person who made the request.
    approvals: Literal["deny", "ask"] = "deny"


class Limits(Struct, frozen=True, kw_only=True):
    """Per request, all descendants together."""

    depth: int = 6  # Levels of tasks.
    tasks: int = 100  # Approvals and questions do not count.
    usd: float = 20  # Dollars, for models with a known price.
    tokens: int = 20_000_000  # Cached ones count too.


class NetworkSettings(Struct, frozen=True, kw_only=True):
    allow_hosts: tuple[str, ...] = ()  # Hosts that need no approval. `*.example.org` works.
    # Private addresses that may be reached: `HOST`, `HOST:PORT` or a CIDR range.
    allow_private: tuple[str, ...] = ()


class SearchSettings(Struct, frozen=True, kw_only=True):
    # Who answers `web_search`.
    provider: Literal["default", "brave", "tavily", "searxng"] = "default"
    key_env: str | None = None  # The variable that holds its key.
    base_url: str | None = None  # Its address. SearXNG needs one.


class BrowserSettings(Struct, frozen=True, kw_only=True):
    executable: str | None = None  # Unset, Chromium or Chrome is found on `PATH`.
    idle_seconds: float = 300  # An unused window closes after this.


class McpServerSettings(Struct, frozen=True, kw_only=True):
    """Either `command` (stdio) or `url` (Streamable HTTP)."""

    command: str | None = None  # The program.
    args: tuple[str, ...] = ()  # Its arguments.
    env: Mapping[str, str] = {}  # Plain variables for it.
    pass_env: tuple[str, ...] = ()  # Names of secrets that its process gets.
    url: str | None = None  # The endpoint. It may be a private address.
    token_env: str | None = None  # The variable that holds a bearer token to send.
    timeout: float = 120  # Seconds to wait for one answer.


class ChannelSettings(Struct, frozen=True, kw_only=True):
    """A connector: an entry of `channels`."""

    type: str  # `slack`, `telegram`, `whatsappagent`, or one that another package adds.
    agent: str | None = None  # Who answers where no route says. Unset is the default agent.
    routes: Mapping[str, str] = {}  # From a conversation, thread or Slack team to an agent's name.
    allow_from: tuple[str, ...] = ()  # Ids of the people who are let in without pairing.
    base_url: str | None = None  # In place of the platform's own address.
    token_env: str | None = None  # Telegram and WhatsApp: the variable that holds the token.
    app_token_env: str | None = None  # Slack: the variable that holds the app-level token.
    bot_tokens_env: tuple[str, ...] = ()  # Slack: a variable for each workspace's bot token.
    options: Mapping[str, str] = {}  # For connectors that other packages add.


class HttpSettings(Struct, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8484"  # `HOST:PORT`, read at start. Port 0 picks a free one.
    public_url: str | None = None  # The address that others use, behind a proxy.


class WorkerSettings(Struct, frozen=True, kw_only=True):
    concurrency: int = 256  # Slots: the runs that one process executes at once.
    max_queued: int = 10_000  # With this many tasks queued, new work is refused.
    lease_seconds: float = 20  # A silent worker's runs are taken over after this.
    pins: Mapping[str, str] = {}  # From a folder or an agent's name to a worker's label.


class DatabaseSettings(Struct, frozen=True, kw_only=True):
    # The variable that holds a PostgreSQL URL, read at start. Unset is SQLite, in `state.db`.
    url_env: str | None = None
    retention_days: int | None = None  # Older records are deleted. Unset keeps them all.


class PeerSettings(Struct, frozen=True, kw_only=True):
    url: str  # The remote agent's address, or that of its card.
    token_env: str | None = None  # The variable that holds a bearer token to send.
    description: str = ""  # What your agents read when they choose whom to ask.


class A2ASettings(Struct, frozen=True, kw_only=True):
    serve: bool = False  # Whether other systems can give work to your agents.
    peers: Mapping[str, PeerSettings] = {}  # Remote agents that yours can give work to.


class AcpAgentSettings(Struct, frozen=True, kw_only=True):
    """The program behind `model: acp/NAME`."""

    command: str  # The program.
    args: tuple[str, ...] = ()  # Its arguments.
    pass_env: tuple[str, ...] = ()  # Names of secrets that its process gets.
    # The session mode to select. Choose one in which it asks before it acts.
    mode: str | None = None
    # Start it even where the workspace has settings of its own for it.
    trust_workspace: bool = False


class TelemetrySettings(Struct, frozen=True, kw_only=True):
    log_format: Literal["text", "json"] = "text"  # The log goes to stderr.
    log_level: Literal["debug", "info", "warning", "error"] = "info"  # The least that is logged.
    metrics_listen: str | None = None  # A port that serves only `/metrics` and `/healthz`.
    metrics_token_env: str | None = None  # The variable that holds a token for that port.
    otlp_endpoint: str | None = None  # A collector of OTLP over HTTP. Unset sends no traces.
    otlp_headers_env: str | None = None  # The variable that holds headers for it.
    trace_ratio: Annotated[float, Meta(le=1)] = 1.0  # The share of requests that is traced.
    # Whether spans hold prompts, replies and tools' arguments and results.
    trace_content: bool = False


class Config(Struct, frozen=True, kw_only=True, dict=True):
    providers: Mapping[str, ProviderSettings] = {}
    agents: Mapping[str, AgentSettings] = {}  # The first that is not archived is the default.
    butler: ButlerSettings = ButlerSettings()
    subagents: SubagentSettings = SubagentSettings()
    limits: Limits = Limits()
    network: NetworkSettings = NetworkSettings()
    search: SearchSettings = SearchSettings()
    browser: BrowserSettings = BrowserSettings()
    channels: Mapping[str, ChannelSettings] = {}
    http: HttpSettings = HttpSettings()
    workers: WorkerSettings = WorkerSettings()
    database: DatabaseSettings = DatabaseSettings()
    a2a: A2ASettings = A2ASettings()
    acp_agents: Mapping[str, AcpAgentSettings] = {}
    mcp_servers: Mapping[str, McpServerSettings] = {}
    telemetry: TelemetrySettings = TelemetrySettings()
    timezone: str | None = None  # An IANA name; unset is this machine's.

    @cached_property
    def team(self) -> Mapping[str, AgentSettings]:
        """The agents that take work."""
        return {name: agent for name, agent in self.agents.items() if not agent.archived}


REDACTED = "[redacted]"


class Secrets(Protocol):
    """The environment over `.env`."""

    def get(self, name: str) -> str | None: ...

    def names(self) -> frozenset[str]:
        """Every variable that holds a secret and so must not reach a child process."""

    def redact(self, text: str) -> str:
        """`text` with every known secret value replaced."""


class Settings(Protocol):
    """The last good config. An edit replaces the object, so identity tells that it changed."""

    @property
    def config(self) -> Config: ...

    @property
    def secrets(self) -> Secrets: ...
