"""Where a path leads in the agent's picture of the file system, and whether the agent may go there."""

import os
from abc import abstractmethod
from pathlib import Path
from typing import Any

from cybernetics.errors import Alive
from gate.sandbox import Access, Backend, Mode, Site
from gate.sandbox.paths import link_target, trace, within
from gate.sandbox.site import SHORT_SCRATCH, TMP
from gate.sandbox.toolchains import toolchains
from gate.snapshots.copier import is_whiteout
from gate.snapshots.layers import is_under
from gate.tools import disk
from gate.tools.base import ArgumentsT, BuiltinTool, Picture, ToolError, require_approval


class FileTool(BuiltinTool[ArgumentsT]):
    """A tool that reads what one path leads to, or writes it if it `changes`."""

    def named(self, parsed: Any, site: Site) -> str:
        return str(parsed.path)

    def requires(self, parsed: ArgumentsT, site: Site) -> Access:
        return self._access(site, locate(site, self.named(parsed, site)))

    def perform(self, parsed: ArgumentsT, site: Site, access: Access, alive: Alive) -> str | Picture:
        path = locate(site, self.named(parsed, site))  # afresh, since a link may have changed after the approval
        require_approval(self._access(site, path), access)
        if within(path, site.private):
            site.prepare()
        return self.work_on(path, parsed, site, alive)

    def _access(self, site: Site, path: Path) -> Access:
        return to_write(site, path) if self.changes else to_read(site, path)

    @abstractmethod
    def work_on(self, path: Path, parsed: ArgumentsT, site: Site, alive: Alive) -> str | Picture: ...


def locate(site: Site, text: str) -> Path:
    """The absolute path, without links, that `text` means to the agent. It need not exist."""
    if text == "~" or text.startswith("~/"):
        text = f"{site.scratch}{text[1:]}"
    *_, path = trace(Path(text), lambda step: _leads_to(site, step), site.workspace)
    return _in_own_tmp(site, path) or path


def _leads_to(site: Site, path: Path) -> Path | None:
    if site.backend is Backend.BUBBLEWRAP and path == SHORT_SCRATCH:
        return site.scratch
    if site.backend is not Backend.BUBBLEWRAP and path != site.workspace and path in (site.folder, site.view):
        return site.workspace  # where nothing is mounted, commands print these real names
    target = link_target(_in_own_tmp(site, path) or on_disk(site, path))
    return None if target is None or site.hides(path) or within(path, "/proc") else target


def on_disk(site: Site, path: Path) -> Path:
    """Where a located path really is."""
    inside = in_workspace(site, path)
    return site.layers().on_disk(inside) if inside else path


def in_workspace(site: Site, path: Path) -> str:
    """The path from the top of the workspace, which is itself ".". Empty if it lies elsewhere."""
    is_inside = within(path, site.workspace) and not within(path, *site.writable_folders, *site.handouts)
    return str(path.relative_to(site.workspace)) if is_inside else ""


def list_folder(site: Site, folder: Path) -> list[tuple[str, bool]]:
    """The sorted names in a located folder, and whether each is a folder itself."""
    layers, inside, real = site.layers(), in_workspace(site, folder), on_disk(site, folder)
    entries = disk.list_folder(real)
    if is_under(inside, layers.folders):
        lower = layers.beneath(inside)
        merged = dict([*(disk.list_folder(lower) if lower else ()), *entries])
        deleted = {name for name, _ in entries if is_whiteout((real / name).lstat())}
        return sorted(entry for entry in merged.items() if entry[0] not in deleted)
    return entries


def _in_own_tmp(site: Site, path: Path) -> Path | None:
    """Where `path` is, if it means the /tmp that commands see and not a place in the host's."""
    if not site.tmp or not within(path, TMP):
        return None
    top = Path(*path.parts[:3])
    known = (site.workspace, site.private, *site.read_paths, *site.hidden)
    if any(within(path, place) or (top != TMP and within(place, top)) for place in known):
        return None
    # What only the host has can still be asked for. So can a new file in a folder that only the host has.
    on_host = top != TMP and site.may_ask_for(path) and os.path.lexists(top)
    return None if on_host and _is_blank(site.tmp / top.name) else site.tmp / path.relative_to(TMP)


def _is_blank(path: Path) -> bool:
    """Whether `path` is missing or empty, as is the mount point that a granted path leaves behind."""
    try:
        return not (any(path.iterdir()) if path.is_dir() and not path.is_symlink() else path.lstat().st_size)
    except OSError:
        return True


def shown(site: Site, path: Path) -> str:
    if site.tmp and within(path, site.tmp):
        return str(TMP / path.relative_to(site.tmp))
    return str(path.relative_to(site.workspace) if within(path, site.workspace) else path)


def to_read(site: Site, path: Path) -> Access:
    """What reading a located path must be granted. Raises `ToolError` if it cannot be asked for."""
    if site.hides(path):
        raise _out_of_reach(site, path)
    own = (site.workspace, *site.writable_folders, *site.handouts, *site.read_paths)
    if within(path, *own) or within(path, *toolchains(site).paths):
        return Access()
    if not site.may_ask_for(path):
        raise _out_of_reach(site, path)
    return Access(read_paths=(str(path),))


def to_write(site: Site, path: Path) -> Access:
    if site.hides(path) or within(path, *site.handouts):
        raise _out_of_reach(site, path)
    if within(path, *site.writable_folders):
        return Access()
    if site.mode is Mode.READ_ONLY:
        raise ToolError(f"This work is read-only. Only the scratch folder, {site.scratch}, can be written.")
    if within(path, site.workspace):
        # Folded, since some file systems ignore case.
        if within(str(path).casefold(), str(site.workspace / ".git").casefold()):
            raise ToolError("The workspace's .git can be read but not changed.")
        return Access()
    if site.mode is Mode.THROWAWAY or not site.may_ask_for(path):
        raise _out_of_reach(site, path)
    return Access(write_paths=(str(path),))


def _out_of_reach(site: Site, path: Path) -> ToolError:
    return ToolError(
        f"{path} is outside the sandbox and cannot be asked for. "
        f"Use the workspace, {site.workspace}, or the scratch folder, {site.scratch}."
    )
