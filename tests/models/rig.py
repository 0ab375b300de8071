"""A router in front of the fake provider, with one provider name for each wire."""

from msgspec.structs import replace

from coterie.domain.entries import User
from coterie.domain.models import Prompt, ToolSpec
from coterie.domain.settings import Config, ProviderSettings
from coterie.models.router import Router
from tests.support.clock import FakeClock
from tests.support.seats import FixedSettings

WIRES = {"chat": "openai", "resp": "responses", "msgs": "anthropic"}
READ = ToolSpec("read", "Read a file.", {"type": "object", "properties": {"p": {"type": "string"}}})


class Tally:
    def __init__(self):
        self.quotes, self.spent, self.allowed = [], [], None

    async def reserve(self, quote):
        self.quotes.append(quote)
        return self.allowed or quote.output

    def spend(self, usage):
        self.spent.append(usage)


class Rig:
    def __init__(self, fake):
        self.fake = fake
        providers = {n: ProviderSettings(type=w, base_url=fake.url) for n, w in WIRES.items()}
        self.settings = FixedSettings(Config(providers=providers))
        self.clock, self.meter, self.deltas = FakeClock(auto=True), Tally(), []
        self.router = Router(self.settings, self.clock)

    def configure(self, name, **fields):
        providers = self.settings.config.providers
        entry = replace(providers.get(name, ProviderSettings(base_url=self.fake.url)), **fields)
        self.settings.config = Config(providers={**providers, name: entry})

    async def ask(self, chain, *messages, **fields):
        fields = {"system": "Be brief.", "tools": [READ], **fields}
        prompt = Prompt(messages=messages or [User("Hi")], **fields)
        chain = [chain] if isinstance(chain, str) else chain
        return await self.router.complete(chain, prompt, self.meter, self.deltas.append)

    @property
    def shown(self):
        """The text on a watcher's screen."""
        text = ""
        for delta in self.deltas:
            text = "" if delta.kind == "reset" else text + delta.text * (delta.kind == "text")
        return text
