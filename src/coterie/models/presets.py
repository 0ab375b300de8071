"""The providers that need no entry in the config. Importing this loads no SDK."""

from collections.abc import Mapping
lazy from importlib.metadata import entry_points

from msgspec import Struct

from coterie.domain.settings import Wire

ENTRY_POINTS = "coterie.providers"


class Preset(Struct, frozen=True):
    wire: Wire
    base_url: str
    key_env: str | None = None
    model: str | None = None  # A good default, without the provider's name.
    catalog: str | None = None  # Its id in genai-prices.
    url_env: str | None = None
    local: bool = False  # It runs on the owner's hardware, so it costs nothing.
    window: int = 128_000  # For a model that the catalog lacks.
    max_output: int = 8192


# In the order in which a first run prefers them.
PRESETS: Mapping[str, Preset] = {
    "anthropic": Preset(
        "anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "claude-sonnet-5-6",
        "anthropic",
        url_env="ANTHROPIC_BASE_URL",
        window=200_000,
        max_output=32_000,
    ),
    "openai": Preset(
        "responses",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "gpt-6.1-sol",
        "openai",
        url_env="OPENAI_BASE_URL",
        max_output=32_000,
    ),
    "gemini": Preset(
        "openai",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-flash-latest",
        "google",
        window=1_000_000,
        max_output=32_000,
    ),
    "deepseek": Preset(
        "openai",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        "deepseek-flash",
        "deepseek",
        max_output=32_000,
    ),
    "openrouter": Preset(
        "openai",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "anthropic/claude-sonnet-5.6",
        "openrouter",
        max_output=16_000,
    ),
    "xai": Preset(
        "openai", "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.7", "x-ai", max_output=32_000
    ),
    "mistral": Preset(
        "openai", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest", "mistral"
    ),
    "groq": Preset(
        "openai", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b", "groq"
    ),
    "ollama": Preset(
        "ollama", "http://127.0.0.1:11434/v1", url_env="OLLAMA_HOST", local=True, window=32_768
    ),
    "lmstudio": Preset("openai", "http://127.0.0.1:1234/v1", local=True, window=32_768),
    "llamacpp": Preset("openai", "http://127.0.0.1:8080/v1", local=True),
    "vllm": Preset("openai", "http://127.0.0.1:8000/v1", local=True),
}


def plugin_names() -> frozenset[str]:
    """The providers that installed packages add."""
    return frozenset(entry_points(group=ENTRY_POINTS).names)
