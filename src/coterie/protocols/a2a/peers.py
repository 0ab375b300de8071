"""Where a peer is."""

from dataclasses import dataclass

from coterie.domain.errors import NotFound
from coterie.domain.names import suggest
from coterie.domain.settings import Config
from coterie.domain.tasks import PEER


@dataclass(frozen=True, slots=True)
class Peer:
    name: str
    url: str
    configured: bool  # Otherwise a model gave the URL, so it gets the address guard and no token.
    token_env: str | None = None


def locate(config: Config, member: str) -> Peer:
    """`member` is `peer:NAME` or `peer:URL`."""
    name = member.removeprefix(PEER)
    if "://" in name:
        return Peer(name, name, configured=False)
    if settings := config.a2a.peers.get(name):
        return Peer(name, settings.url, True, settings.token_env)
    raise NotFound(f"There is no peer '{name}' in a2a.peers. {suggest(name, config.a2a.peers)}")
