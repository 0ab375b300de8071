"""Kills and platform trouble."""

import asyncio
import contextlib
import random
import time

from bench.soak.checker import MEMORY_SECONDS
from bench.soak.evidence import Upset
from bench.soak.world import World

_CALM = (0.3, 0.75)  # The part of a long run that has no kill, so that a leak can show.


async def kill_at_random(world: World, seed: int, seconds: float) -> None:
    chance, start = random.Random(f"{seed}/kills"), time.monotonic()
    calm_from, calm_to = (share * seconds for share in _CALM)
    longest = min(25, seconds / 5)
    while time.monotonic() - start + (pause := chance.uniform(1, longest)) < seconds:
        await asyncio.sleep(pause)
        if calm_to - calm_from > MEMORY_SECONDS and calm_from < time.monotonic() - start < calm_to:
            continue
        # Chance alone would seldom hit the moments that matter most.
        effect, post = lambda: world.effects.stat().st_size, lambda: len(world.evidence.posts)
        if watched := chance.choice([effect, effect, post, None]):
            before = watched()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(3):
                    while watched() == before:
                        await asyncio.sleep(0.002)
        await world.crash(chance.uniform(0, 1))


async def upset_platform(world: World, name: str, seed: int, seconds: float) -> None:
    chance, start = random.Random(f"{seed}/{name}"), time.monotonic()
    chat, longest = world.chats[name], min(90, seconds / 2)
    while time.monotonic() - start + (pause := chance.uniform(2, longest)) < seconds:
        await asyncio.sleep(pause)
        world.evidence.upsets.append(upset := Upset(time.time(), time.time() + seconds, name))
        if fault := chance.choice([None, None, "busy", "lost", "unanswered"]):
            chat.faults.append(fault)
            while chat.faults and time.monotonic() - start < seconds:
                await asyncio.sleep(0.1)
            chat.faults.clear()
            upset.start, upset.end = time.time() - 0.2, time.time()
        else:
            await asyncio.to_thread(chat.go_down)
            upset.end = time.time()  # Only the break itself leaves a send in doubt.
            await asyncio.sleep(chance.uniform(0.5, longest / 4))
            await asyncio.to_thread(chat.come_up)
