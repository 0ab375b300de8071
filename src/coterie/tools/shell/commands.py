"""Running one command for a seat. Ask the policy first: nothing here does."""

import asyncio
import os
import shutil
import socket
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

from coterie.domain.settings import Permission
from coterie.domain.tools import Call, Seat, ToolError
from coterie.system.background import in_background
from coterie.tools.places import places_of, real
from coterie.tools.sandbox.layout import Layout, for_command
from coterie.tools.sandbox.wrapping import MACOS, sandbox_problem, wrapper
from coterie.tools.shell.attendance import Attendance
from coterie.tools.shell.channel import Channel
from coterie.tools.shell.environment import Scratch, proxy_variables, unattended
from coterie.tools.shell.process import Process
from coterie.tools.shell.proxy import Proxy, opens_loopback
from coterie.tools.shell.upkeep import guarded

DEFAULT_SECONDS = 120
_PROXY_PORT = 61_080  # In the sandbox's own network, above the range that Linux hands out.


@dataclass(frozen=True)
class Finished:
    code: int
    output: str
    stopped: str = ""  # Why Coterie ended it.
    new_hosts: tuple[str, ...] = ()  # It was refused these, which a person could allow.
    outside: bool = False  # It read from the network.
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.stopped

    def report(self) -> str:
        ending = f"Stopped: {self.stopped}." if self.stopped else f"Exit code {self.code}."
        notes = self.notes if self.ok and self.output.strip() else (*self.notes, ending)
        return "\n".join(filter(None, [self.output.rstrip("\n"), *(f"[{n}]" for n in notes)]))


async def run_unsandboxed(seat: Seat, command: str, seconds: float = DEFAULT_SECONDS) -> Finished:
    with closing(Channel()) as channel:
        argv = [*supervisor(channel), *_shell(command)]
        with channel.far:
            process = _start(argv, seat, unattended(seat), [channel.far.fileno()])
        code, stopped = await process.finish(seconds, channel.hang_up)
    return Finished(code, process.output(), stopped)


async def run_sandboxed(call: Call, command: str, seconds: float = DEFAULT_SECONDS) -> Finished:
    """Raises ToolError where no sandbox works. For a bare seat, pass `Call(seat, key, tainted)`."""
    seat = call.seat
    wide = seat.permission is Permission.FULL and not call.tainted
    layout, scratch, env = await asyncio.to_thread(_plan, seat, wide)
    own_network = not (wide or MACOS)
    # With this machine's loopback allowed, the proxy must decide which loopback a request means.
    proxy_loopback = not wide and opens_loopback(seat.settings.config.network.allow_private)
    async with AsyncExitStack() as stack:
        guard = ExitStack()
        notes = guard.enter_context(guarded(layout, places_of(seat).roots.paths, scratch.fixed))
        stack.push_async_callback(asyncio.to_thread, guard.close)
        channel = stack.enter_context(closing(Channel()))
        listener = None if own_network else stack.enter_context(_loopback_listener())
        port = listener.getsockname()[1] if listener else _PROXY_PORT
        if not (wide and any(name.lower() == "https_proxy" for name in env)):
            env |= proxy_variables(port, proxy_loopback)
        inside = channel.connect_inside if own_network and proxy_loopback else None
        proxy = Proxy(call, wide, inside)
        with channel.far:
            if MACOS:
                argv = [*supervisor(channel), *wrapper(layout, port), *_shell(command)]
                process = _start(argv, seat, env, [channel.far.fileno()])
            else:
                attendance = stack.enter_context(closing(Attendance(channel, port * own_network)))
                argv = attendance.argv(wrapper(layout), _shell(command))
                process = _start(argv, seat, env, attendance.descriptors, attendance.stdin)
                attendance.started()

        offline: list[str] = []

        async def serve() -> None:
            try:
                listening = listener or await channel.receive_socket()
            except OSError as error:
                offline.append(f"The command had no network, as its proxy did not start: {error}.")
                return
            finally:
                if not MACOS:
                    attendance.release()
            with listening:
                await proxy.serve(listening)

        def stop() -> None:
            channel.hang_up()
            if not MACOS:
                attendance.withhold()
                process.kill()

        async with in_background([serve()]):
            code, stopped = await process.finish(seconds, stop)
        if offline and attendance.began():
            notes += offline
    output = process.output()
    if code and ("Read-only file system" in output or "Device or resource busy" in output):
        notes.append("The sandbox protects that path. `unsandboxed` asks for leave to change it.")
    hosts, outside = tuple(proxy.new_hosts), proxy.reached_outside
    return Finished(code, output, stopped, hosts, outside, (*proxy.refusals, *notes))


def _plan(seat: Seat, wide: bool) -> tuple[Layout, Scratch, dict[str, str]]:
    if problem := sandbox_problem():
        raise ToolError(problem)
    try:
        scratch = Scratch.prepare(seat)
        layout = for_command(places_of(seat), wide, scratch.cache, scratch.temp)
    except OSError as error:
        raise ToolError(f"The sandbox could not be prepared: {error}.") from None
    layout.reveal([scratch.fixed])
    env = scratch.identity_variables() | unattended(seat)
    if not wide:
        if not any(name.lower() == "npm_config_userconfig" for name in env):
            env |= scratch.npm_variables(places_of(seat).user / ".npmrc")
        if MACOS:
            layout.allow_writing(scratch.temp)
        env |= scratch.variables(scratch.temp if MACOS else Path("/tmp"))
    return layout, scratch, env


def _loopback_listener() -> socket.socket:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setblocking(False)
    return listener


def _start(
    argv: list[str], seat: Seat, env: dict[str, str], passed: Sequence[int], stdin: int = DEVNULL
) -> Process:
    folder = places_of(seat).roots.paths[0]
    return Process(argv, folder, env | {"PWD": str(folder)}, passed, stdin)


def supervisor(channel: Channel, *held: int) -> list[str]:
    path = real(__file__).with_name("supervisor.py")
    descriptors = ",".join(map(str, (channel.far.fileno(), *held)))
    return [os.path.realpath(sys.executable), "-IS", str(path), descriptors]


def _shell(command: str) -> list[str]:
    return [shutil.which("bash") or "/bin/sh", "-c", command]
