"""Turns a plan into a bubblewrap command line."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gate.sandbox import init, views
from gate.sandbox.paths import below, outermost, real, within
from gate.sandbox.plan import CannotStart, Plan, bash
from gate.sandbox.process import Launch
from gate.sandbox.site import SHORT_SCRATCH, TMP
from gate.sandbox.toolchains import PYTHON
from gate.snapshots.copier import LAYERED
from gate.snapshots.layers import GIT_OBJECTS

ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1")
BASE = ("--proc", "/proc", "--dev", "/dev")
# Process 1 of the sandbox. When it exits the kernel kills the rest, and only then does bubblewrap return.
INIT = "/.sandbox-init"

Step = tuple[Path, tuple[str | Path, ...]]  # a path in the sandbox, and the options that put something there


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False

    @property
    def step(self) -> Step:
        return self.target, ("--bind" if self.writable else "--ro-bind-try", self.source, self.target)


def launch(plan: Plan) -> Launch:
    site, program = plan.site, _program()
    temporary = _temporary_folders(plan)
    guards = dict(_git_guards(plan, program))
    options: list[str | Path] = [*ISOLATION, *(["--share-net"] if site.network else []), *BASE]
    options += ["--ro-bind", init.__file__, INIT, *(("--bind", site.tmp, TMP) if site.tmp else ())]
    options += [option for folder in temporary for option in ("--tmpfs", folder)]
    options += [*_filesystem(plan, guards.values()), "--chdir", site.workspace]
    first = [str(PYTHON), "-I", "-S", INIT, *([] if site.network else site.listens_at)]
    return Launch(
        argv=lambda settings, report: [program, "--args", settings, "--info-fd", report, *first],
        settings=b"".join(os.fsencode(option) + b"\0" for option in options),
        stop_signal=signal.SIGKILL,
        descriptors=tuple(guards),
        in_memory=(Path("/dev"), *temporary, *([site.workspace] if plan.layer else [])),
    )


def _program() -> str:
    program = shutil.which("bwrap", path=os.defpath) or shutil.which("bwrap")
    if not program:
        raise CannotStart("bubblewrap (bwrap) is not installed.")
    return program


@cache
def can_overlay(folder: Path) -> bool:
    """Whether bubblewrap, the kernel and the file system allow an overlay that keeps its changes in `folder`."""
    with suppress(OSError, CannotStart), views.temporary(folder) as trial:
        lower, upper, work = trial / "lower", trial / "upper", trial / "work"
        for each in (lower, upper, work):
            each.mkdir()
        os.setxattr(upper, LAYERED, b"y")
        overlay = (*_stacked(lower), "--overlay", upper, work, lower)
        command = [_program(), "--unshare-user", "--ro-bind", "/", "/", *overlay, bash(), "-c", ":"]
        return subprocess.run(command, capture_output=True, env={}).returncode == 0
    return False


def _temporary_folders(plan: Plan) -> list[Path]:
    """The folders that get a tmpfs. In a lasting /tmp, a command could swap a mount's parent for a link."""
    site = plan.site
    if not site.tmp:
        return [TMP]
    targets = [site.workspace, site.scratch, *site.handouts, *plan.readable, *plan.writable, *plan.checkout.shared]
    names = {path.relative_to(TMP).parts[0] for path in below(TMP, [*targets, *plan.links])}
    if link := next((name for name in names if (site.tmp / name).is_symlink()), None):
        raise CannotStart(f"{TMP / link} is a link in the sandbox, and in the way of a shared folder. Remove it.")
    return [TMP / name for name in sorted(names) if TMP / name not in targets]


def _git_guards(plan: Plan, program: str) -> Iterator[tuple[int, Step]]:
    """Makes each `.git` read-only. It is mounted by its descriptor, since a command may be swapping it for a link."""
    for relative in plan.checkout.own if plan.writes_workspace else ():
        source, target = plan.content / relative, plan.site.workspace / relative
        try:
            descriptor = os.open(source, os.O_PATH)
        except OSError:
            continue
        if Path(f"/proc/self/fd/{descriptor}").readlink() != source:
            os.close(descriptor)
        elif _binds_descriptors(program):
            yield descriptor, (target, ("--ro-bind-fd", str(descriptor), target))
        else:
            yield descriptor, (target, ("--ro-bind", f"/proc/self/fd/{descriptor}", target))


@cache
def _binds_descriptors(program: str) -> bool:
    return b"--ro-bind-fd" in subprocess.run([program, "--help"], capture_output=True).stdout


def _filesystem(plan: Plan, guards: Iterable[Step]) -> Iterator[str | Path]:
    site = plan.site
    workspace = Mount(plan.content, site.workspace, plan.writes_workspace)
    shared = [Mount(path, path) for path in plan.readable] + [Mount(path, path, True) for path in plan.writable]
    shared += [Mount(path, path) for path in plan.checkout.shared]
    targets = [mount.target for mount in (*shared, workspace)]
    own = [Mount(site.scratch, name, True) for name in (site.scratch, SHORT_SCRATCH)]
    own += [Mount(each, each) for each in site.handouts if each.exists()]
    own += [Mount(source, target) for target, source in plan.checkout.stand_ins.items()]
    steps = [*(mount.step for mount in (*shared, *own)), *guards]
    steps += [(name, ("--symlink", to, name)) for name, to in plan.links.items() if not within(name, *targets)]
    if plan.layer:
        stack = _stacked(*plan.beneath, plan.content, plan.layer)
        steps.append((site.workspace, (*stack, "--tmp-overlay", site.workspace)))
    else:
        steps.append(workspace.step)
    steps += _layers(plan)
    masked: list[Path] = []
    for mount in (*shared, workspace):
        hidden = _hidden_in(mount, plan)
        for target, is_folder in hidden.items():
            steps.append((target, ("--tmpfs", target) if is_folder else ("--ro-bind", os.devnull, target)))
            masked += [target] if is_folder else []
        if mount.writable and not (mount is workspace and plan.layer):
            steps += _pins(mount, [*hidden, *below(mount.target, [site.workspace, *plan.checkout.shared])])
    # Outer mounts first, so that the most specific one decides.
    for _, options in sorted(steps, key=lambda step: len(step[0].parts)):
        yield from options
    for target in (*masked, Path("/")):
        yield from ("--remount-ro", target)


def _layers(plan: Plan) -> Iterator[Step]:
    """An overlay for each layered folder that the overlay of a fresh view does not take in."""
    for folder, lower in plan.lowers.items():
        upper, target = plan.content / folder, plan.site.workspace / folder
        if folder == GIT_OBJECTS or not plan.writes_workspace:
            yield target, (*_stacked(lower / folder, upper), "--ro-overlay", target)
        elif not plan.layer:
            work = plan.overlay_work / folder
            work.mkdir(parents=True)
            yield target, (*_stacked(lower / folder), "--overlay", upper, work, target)


def _stacked(*lowest_first: Path) -> list[str | Path]:
    return [option for folder in lowest_first for option in ("--overlay-src", folder)]


def _hidden_in(mount: Mount, plan: Plan) -> dict[Path, bool]:
    """The hidden paths that this mount would show, and whether each is a folder."""
    site = plan.site
    found = {}
    for target in outermost(below(mount.target, site.closed)):
        source = mount.source / target.relative_to(mount.target)
        covered_by_workspace = mount.target != site.workspace and within(target, site.workspace)
        if not covered_by_workspace and source.exists() and real(source) == source:
            found[target] = source.is_dir()
    return found


def _pins(mount: Mount, guarded: list[Path]) -> Iterator[Step]:
    """Mounts each folder above a guarded path on itself, so that no command can rename it to get round the guard."""
    for parent in below(mount.target, {parent for path in guarded for parent in path.parents}):
        if not within(parent, *guarded):
            yield Mount(mount.source / parent.relative_to(mount.target), parent, True).step
