"""Turns a plan into a bubblewrap command line."""

import os
import shutil
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gate.sandbox.paths import below, outermost, real, within
from gate.sandbox.plan import CannotStart, Plan
from gate.sandbox.process import Launch

ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1")
BASE = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
# Process 1 of the sandbox. When it exits the kernel kills the rest, and only then does bubblewrap return.
INIT = ("/bin/sh", "-c", 'exec 2>&1; "$@"; exit $?', "sh")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False

    @property
    def options(self) -> tuple[str | Path, ...]:
        return ("--bind" if self.writable else "--ro-bind-try", self.source, self.target)


Step = tuple[Path, tuple[str | Path, ...]]


def launch(plan: Plan) -> Launch:
    program = shutil.which("bwrap", path=os.defpath) or shutil.which("bwrap")
    if not program:
        raise CannotStart("bubblewrap (bwrap) is not installed.")
    options: list[str | Path] = [*ISOLATION, *(["--share-net"] if plan.network else []), *BASE, *_filesystem(plan)]
    options += ["--chdir", plan.site.workspace]
    for name, value in plan.variables.items():
        options += ["--setenv", name, value]
    if any("\0" in str(option) for option in options):
        raise CannotStart("A path or variable contains a NUL character.")
    # Options go through a file, so that the board's variables do not show in the host's process list.
    return Launch(
        argv=lambda settings, report: [program, "--args", settings, "--info-fd", report, *INIT, *plan.argv],
        settings=b"".join(os.fsencode(option) + b"\0" for option in options),
        stop_signal=signal.SIGKILL,
    )


def _filesystem(plan: Plan) -> Iterator[str | Path]:
    site = plan.site
    workspace = Mount(plan.content, site.workspace, plan.writes_workspace)
    shared = [Mount(path, path) for path in plan.readable] + [Mount(path, path, True) for path in plan.writable]
    targets = [mount.target for mount in (*shared, workspace)]
    steps: list[Step] = [(mount.target, mount.options) for mount in (*shared, *_own_mounts(plan))]
    steps += [(name, ("--symlink", to, name)) for name, to in plan.links.items() if not within(name, *targets)]
    if plan.layer:
        overlay = ("--overlay-src", plan.content, "--overlay-src", plan.layer, "--tmp-overlay", site.workspace)
        steps.append((site.workspace, overlay))
    else:
        steps.append((site.workspace, workspace.options))
    masked: list[Path] = []
    for mount in (*shared, workspace):
        hidden = _hidden_in(mount, plan)
        for target, is_folder in hidden.items():
            steps.append((target, ("--tmpfs", target) if is_folder else ("--ro-bind", os.devnull, target)))
            masked += [target] if is_folder else []
        if mount.writable and not (mount is workspace and plan.layer):
            steps += _pins(mount, [*hidden, *below(mount.target, [site.workspace])])
    # Outer mounts first, so that the most specific one decides.
    for _, options in sorted(steps, key=lambda step: len(step[0].parts)):
        yield from options
    for target in (*masked, Path("/")):
        yield from ("--remount-ro", target)


def _own_mounts(plan: Plan) -> Iterator[Mount]:
    site = plan.site
    yield Mount(site.scratch, site.scratch, True)
    yield from (Mount(folder, folder) for folder in site.handouts if folder.exists())
    git = plan.content / ".git"
    if git.exists() and not git.is_symlink() and plan.writes_workspace:
        yield Mount(git, site.workspace / ".git")


def _hidden_in(mount: Mount, plan: Plan) -> dict[Path, bool]:
    """The hidden paths that this mount would show, and whether each is a folder."""
    site = plan.site
    found = {}
    for target in outermost(below(mount.target, (*site.hidden, site.private))):
        source = mount.source / target.relative_to(mount.target)
        covered_by_workspace = mount.target != site.workspace and within(target, site.workspace)
        if not covered_by_workspace and source.exists() and real(source) == source:
            found[target] = source.is_dir()
    return found


def _pins(mount: Mount, guarded: list[Path]) -> Iterator[Step]:
    """A mount point cannot be renamed, so these stop a command moving a guarded folder out from under its guard."""
    for parent in below(mount.target, {parent for path in guarded for parent in path.parents}):
        if not within(parent, *guarded):
            yield parent, Mount(mount.source / parent.relative_to(mount.target), parent, True).options
