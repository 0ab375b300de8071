"""Which folders a project may have. Its agents write there without asking."""

import os
from pathlib import Path

from coterie.actions.core import Core
from coterie.config.home import expand_user, user_home
from coterie.domain.errors import Invalid
from coterie.tools.places import Folders, Places, real

_SYSTEM = (
    "/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys",
    "/usr/bin", "/usr/lib", "/usr/sbin", "/usr/local/bin", "/System", "/Library",
)  # fmt: skip
_SHARED = ("/home", "/media", "/mnt", "/opt", "/srv", "/tmp", "/usr", "/usr/local", "/var")


def project_folder(core: Core, written: str) -> str:
    """The folder's real path. It reads the disk, so call it in a thread."""
    expanded = str(expand_user(written.strip(), core.settings.environ))
    if not (expanded.isprintable() and os.path.isabs(expanded)):
        raise Invalid(f"{written!r} is not a full path. Start it with / or ~/.")
    folder = real(expanded)
    if not os.path.isdir(folder):
        problem = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise Invalid(f"{expanded} {problem} on the server. Create the folder, or check the path.")
    if why := _unsafe(core, folder):
        raise Invalid(f"A project cannot use {folder}: {why}. Choose a folder of its own.")
    if not os.access(folder, os.R_OK | os.X_OK):
        raise Invalid(f"Coterie may not read {folder}. Check the folder's permissions.")
    return str(folder)


def _unsafe(core: Core, folder: Path) -> str | None:
    places = Places(core.home, "", (folder,), user_home(core.settings.environ))
    if places.user.is_relative_to(folder):
        return "agents could change everything in your home folder"
    removable = folder.is_relative_to("/run/media")
    if folder in map(real, _SHARED) or (folder in Folders(map(real, _SYSTEM)) and not removable):
        return "it belongs to the system"
    if folder in places.credentials or any(
        secret.is_relative_to(folder) for secret in places.credentials.paths
    ):
        return "credentials are kept there"
    if not places.inside(folder) or folder in places.skills:
        return "Coterie keeps its own files there"
    if places.protected(folder):
        return "it holds git's or an agent's settings"
    return None
