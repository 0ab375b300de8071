"""The owner's settings, once `coterie.config` has checked them."""

from collections.abc import Mapping
from enum import StrEnum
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

    window: int | None = None
    max_output: int | None = None
    images: bool | None = None
    pdf: bool | None = None
    input_price: float | None = None
    output_price: float | None = None


class ProviderSettings(Struct, frozen=True, kw_only=True):
    """An entry of `providers`. Under a preset's name, what is unset comes from the preset."""

    type: Wire | None = None
    base_url: str | None = None
    key_env: str | None = None
    timeout: float = 600
    models: Mapping[str, ModelSettings] = {}


class AgentSettings(Struct, frozen=True, kw_only=True):
    name: str
    model: str
    fallbacks: tuple[str, ...] = ()
    description: str = ""
    display_name: str = ""
    instructions: str = ""
    soul: str = ""  # The text of its SOUL.md.
    permission: Permission = Permission.WORKSPACE
    approvals: Literal["human", "reviewer", "reviewer_then_human"] = "human"
    reviewer_model: str | None = None
    workspace: str | None = None  # Absolute.
    toolsets: tuple[str, ...] = DEFAULT_TOOLSETS
    delegates_to: tuple[str, ...] | None = None
    home: str | None = None
    report_home: Literal["results", "all", "off"] = "results"
    max_turns: int = 200
    effort: Effort | None = None
    daily_usd: float | None = None
    daily_tokens: int | None = None
    archived: bool = False

    @property
    def chain(self) -> tuple[str, ...]:
        return (self.model, *self.fallbacks)


class ButlerSettings(Struct, frozen=True, kw_only=True):
    """While it is enabled, `agents` ends with an agent named `butler`."""

    enabled: bool = False
    display_name: str = "집사"
    instructions: str = ""


class SubagentSettings(Struct, frozen=True, kw_only=True):
    model: str | None = None
    models: Mapping[str, str] = {}
    max_parallel: int = 5
    approvals: Literal["deny", "ask"] = "deny"


class Limits(Struct, frozen=True, kw_only=True):
    """Per request, all descendants together."""

    depth: int = 6
    tasks: int = 100
    usd: float = 20
    tokens: int = 20_000_000


class NetworkSettings(Struct, frozen=True, kw_only=True):
    allow_hosts: tuple[str, ...] = ()
    allow_private: tuple[str, ...] = ()


class SearchSettings(Struct, frozen=True, kw_only=True):
    provider: Literal["default", "brave", "tavily", "searxng"] = "default"
    key_env: str | None = None
    base_url: str | None = None


class BrowserSettings(Struct, frozen=True, kw_only=True):
    executable: str | None = None
    idle_seconds: float = 300


class McpServerSettings(Struct, frozen=True, kw_only=True):
    """Either `command` (stdio) or `url` (Streamable HTTP)."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    pass_env: tuple[str, ...] = ()  # Names of secrets that the server's process gets.
    url: str | None = None
    token_env: str | None = None
    timeout: float = 120


class ChannelSettings(Struct, frozen=True, kw_only=True):
    """A connector: an entry of `channels`."""

    type: str
    agent: str | None = None
    routes: Mapping[str, str] = {}
    allow_from: tuple[str, ...] = ()
    base_url: str | None = None
    token_env: str | None = None
    app_token_env: str | None = None
    bot_tokens_env: tuple[str, ...] = ()
    options: Mapping[str, str] = {}  # For connectors that other packages add.


class HttpSettings(Struct, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8484"
    public_url: str | None = None  # The address that others use, behind a proxy.


class WorkerSettings(Struct, frozen=True, kw_only=True):
    concurrency: int = 256
    max_queued: int = 10_000
    lease_seconds: float = 20
    pins: Mapping[str, str] = {}  # From a folder or an agent's name to a worker's label.


class DatabaseSettings(Struct, frozen=True, kw_only=True):
    url_env: str | None = None
    retention_days: int | None = None


class PeerSettings(Struct, frozen=True, kw_only=True):
    url: str
    token_env: str | None = None
    description: str = ""


class A2ASettings(Struct, frozen=True, kw_only=True):
    serve: bool = False
    peers: Mapping[str, PeerSettings] = {}


class AcpAgentSettings(Struct, frozen=True, kw_only=True):
    """The program behind `model: acp/NAME`."""

    command: str
    args: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    mode: str | None = None
    trust_workspace: bool = False


class TelemetrySettings(Struct, frozen=True, kw_only=True):
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    metrics_listen: str | None = None  # A port that serves only /metrics and /healthz.
    metrics_token_env: str | None = None
    otlp_endpoint: str | None = None
    otlp_headers_env: str | None = None
    trace_ratio: Annotated[float, Meta(le=1)] = 1.0
    trace_content: bool = False


class Config(Struct, frozen=True, kw_only=True):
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

    @property
    def team(self) -> dict[str, AgentSettings]:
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
