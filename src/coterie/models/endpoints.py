"""Where a provider's name leads, given the presets, the config and the environment."""

from urllib.parse import urlsplit

from msgspec import Struct

from coterie.domain.errors import Invalid
from coterie.domain.settings import ProviderSettings, Settings, Wire
from coterie.models.presets import PRESETS, Preset

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_UNSET = ProviderSettings()


class Endpoint(Struct, frozen=True, kw_only=True):
    name: str
    wire: Wire
    base_url: str
    key_env: str | None
    key: str | None
    needs_key: bool
    timeout: float
    preset: Preset | None  # By name, or else by host.

    @property
    def address(self) -> str:
        """The host and port, without any password that the URL holds."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def loopback(self) -> bool:
        return urlsplit(self.base_url).hostname in _LOOPBACK

    def check_key(self) -> None:
        if self.needs_key and not self.key:
            raise Invalid(f"no API key. Set {self.key_env} in the environment or in .env.")
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise Invalid(f"{self.key_env} holds characters that no key has. Paste it again.")


def find_endpoint(name: str, settings: Settings) -> Endpoint | None:
    """None when neither a preset nor the config gives this name an address."""
    entry = settings.config.providers.get(name, _UNSET)
    preset = PRESETS.get(name)
    url, wire = entry.base_url, entry.type or (preset.wire if preset else "openai")
    if preset and not url:
        url = preset.url_env and (settings.secrets.get(preset.url_env) or "").strip()
        if url and name == "ollama":
            url = _ollama_url(url)
        if url and not _is_web_url(url):
            raise Invalid(f"{preset.url_env} is not a URL. Write it as http://HOST:PORT/PATH.")
        if url and wire == "responses" and not entry.type and not _same_host(url, preset.base_url):
            wire = "openai"  # The variable usually names a server that has no Responses.
        url = url or preset.base_url
    if not url:
        return None
    url = url.rstrip("/")
    if not (preset or entry.type) and urlsplit(url).netloc.endswith(":11434"):
        wire = "ollama"
    if preset and preset.local and not urlsplit(url).path:
        url += "/v1"
    key_env = entry.key_env or (preset.key_env if preset else None)
    hosted = preset is not None and not preset.local and _same_host(url, preset.base_url)
    return Endpoint(
        name=name,
        wire=wire,
        base_url=url,
        key_env=key_env,
        key=(settings.secrets.get(key_env) or "").strip() if key_env else None,
        needs_key=hosted or entry.key_env is not None,
        timeout=entry.timeout,
        preset=preset or _hosted_preset(url) or (PRESETS[wire] if wire == "ollama" else None),
    )


def _is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _same_host(one: str, other: str) -> bool:
    return urlsplit(one).netloc == urlsplit(other).netloc


def _hosted_preset(url: str) -> Preset | None:
    return next((p for p in PRESETS.values() if not p.local and _same_host(url, p.base_url)), None)


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST may lack a scheme or a port, and may be the address that Ollama binds."""
    if "://" not in host:
        address, slash, path = host.partition("/")
        address = f"127.0.0.1{address}" if address.startswith(":") else address
        port = "" if ":" in address.rpartition("]")[2] else ":11434"
        host = f"http://{address}{port}{slash}{path}"
    return host.replace("//0.0.0.0", "//127.0.0.1").rstrip("/").removesuffix("/v1") + "/v1"
