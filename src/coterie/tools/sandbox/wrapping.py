"""A layout as the command line of bubblewrap on Linux, or of sandbox-exec on macOS."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from coterie.domain.settings import Permission
from coterie.domain.tools import Seat
from coterie.tools.places import places_of
from coterie.tools.sandbox.layout import ROOT, Access, Layout, without_secrets

MACOS = sys.platform == "darwin"
_MACH_SERVICES = (
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.system.logger",
    "com.apple.system.notification_center",
    "com.apple.bsd.dirhelper",
    "com.apple.trustd.agent",
)


def sandbox_problem() -> str | None:
    """Why commands cannot be sandboxed here and what to do, or None if they can.

    The first call starts a trial sandbox and blocks for some milliseconds.
    """
    return _trial(_program())


def hiding_secrets(
    seat: Seat, argv: Sequence[str], writable: Sequence[Path] = (), readable: Sequence[Path] = ()
) -> list[str] | None:
    """`argv` wrapped so that it cannot read Coterie's home, or None where no sandbox works.

    The program keeps the network and its other files. On Linux it ends with the thread that
    starts it. Give it an environment from `scrubbed`.
    """
    if sandbox_problem():
        return None
    layout = without_secrets(places_of(seat))
    if seat.permission is Permission.READ_ONLY:
        for root in places_of(seat).roots.paths:
            # The program keeps its sessions in the user's home.
            if layout.writable(root) and not places_of(seat).user.is_relative_to(root):
                layout.rules[root] = Access.READ
    for path in writable:
        layout.allow_writing(path)
    layout.reveal([Path(sys.prefix), *readable])
    program, *options = wrapper(layout)
    # Root without capabilities cannot start a sandbox of its own. Any other user can.
    user = ["--uid", "1000", "--gid", "1000"] if not MACOS and os.geteuid() == 0 else []
    return [program, *user, *options, *argv]


def wrapper(layout: Layout, proxy_port: int = 0) -> list[str]:
    """What goes before a program's arguments to run it in this layout."""
    program = _program() or ""
    if MACOS:
        return [program, "-p", seatbelt_profile(layout, proxy_port)]
    return [program, *_bubblewrap_options(layout), "--"]


def seatbelt_profile(layout: Layout, proxy_port: int) -> str:
    """Later lines override earlier ones, as deeper rules do."""
    lines = ["(version 1)", "(allow default)"]
    if not layout.wide:
        services = " ".join(f'(global-name "{name}")' for name in _MACH_SERVICES)
        lines += [
            "(deny network* mach-lookup appleevent-send lsopen signal process-info*)",
            "(allow signal process-info* (target same-sandbox))",
            f"(allow mach-lookup {services})",
            '(allow network-bind network-inbound (local ip "localhost:*"))',
            f'(allow network-outbound (remote ip "localhost:{proxy_port}"))',
        ]
    for path, access in layout.ordered():
        name = json.dumps(str(path), ensure_ascii=False)
        replaced = path in layout.sources and access is Access.WRITE
        if access is Access.HIDE or replaced:
            lines.append(f"(deny file-read-data file-write* (subpath {name}))")
        else:
            verb = "allow" if access is Access.WRITE else "deny"
            lines.append(f"(allow file-read-data (subpath {name}))")
            lines.append(f"({verb} file-write* (subpath {name}))")
            lines.append(f"(deny file-write-unlink (literal {name}))")
    lines.append('(allow file-write-data (regex #"^/dev/(null|zero|tty|stdout|stderr|fd/.*)$"))')
    return "\n".join(lines)


def _bubblewrap_options(layout: Layout) -> list[str]:
    options = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    sealed = []
    for path, access in layout.ordered():
        if access is not Access.HIDE:
            bind = "--bind" if access is Access.WRITE else "--ro-bind"
            options += [bind, str(layout.sources.get(path, path)), str(path)]
        elif os.path.isdir(path):
            options += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]
        else:
            options += ["--ro-bind", os.devnull, str(path)]
        if path == ROOT:
            options += ["--proc", "/proc"]
            options += ["--dev-bind", "/dev", "/dev"] if layout.wide else ["--dev", "/dev"]
    return options + sealed + ["--share-net"] * layout.wide


def _program() -> str | None:
    return shutil.which("sandbox-exec" if MACOS else "bwrap")


@cache
def _trial(program: str | None) -> str | None:
    if not program:
        return "No sandbox is installed: install the bubblewrap package."
    argv = [*wrapper(Layout(False, {ROOT: Access.READ})), "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=30, env={})
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"The sandbox does not start: {error}."
    if done.returncode:
        hint = " Allow unprivileged user namespaces for it. Ubuntu needs an AppArmor profile."
        return f"The sandbox does not start: {done.stderr.strip()}.{'' if MACOS else hint}"
    return None
