"""Runs a link for each entry of `channels`, in step with the config."""

import asyncio

from msgspec.structs import replace

from coterie.actions.core import Core
from coterie.chats.link import Link
from coterie.domain.settings import ChannelSettings
from coterie.system.background import stop_all
from coterie.system.files import try_lock


async def run_chats(core: Core) -> None:
    """Until cancelled."""
    changed = asyncio.Event()
    core.settings.on_change(changed.set)
    running: dict[str, tuple[object, asyncio.Task[None]]] = {}
    core.home.run.mkdir(exist_ok=True)
    with (core.home.run / "chats.lock").open("w") as lock:
        # Without a cluster, two processes of one home would share a holder's name.
        while not (core.cluster or try_lock(lock)):
            await core.clock.sleep(1)
        try:
            while True:
                changed.clear()
                channels = core.config.channels
                wanted = {name: _identity(core, channel) for name, channel in channels.items()}
                stale = [name for name, (was, _) in running.items() if wanted.get(name) != was]
                await stop_all(running.pop(name)[1] for name in stale)
                for name in wanted.keys() - running.keys():
                    link = Link(core, name, channels[name])
                    running[name] = wanted[name], asyncio.create_task(link.run())
                await changed.wait()
        finally:
            await stop_all(task for _, task in running.values())


def _identity(core: Core, channel: ChannelSettings) -> object:
    """What a connector must restart for. Routing and access are read for each message."""
    variables = filter(None, (channel.token_env, channel.app_token_env, *channel.bot_tokens_env))
    secrets = [core.settings.secrets.get(name) for name in (*variables, *channel.options.values())]
    return replace(channel, agent=None, routes={}, allow_from=()), secrets
