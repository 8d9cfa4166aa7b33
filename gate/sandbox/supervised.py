"""Turns a plan into settings for `supervisor.py`: with Landlock rules, or with none where there is no sandbox."""

import marshal
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gate.sandbox.paths import below, within
from gate.sandbox.plan import Plan
from gate.sandbox.process import Launch
from gate.sandbox.site import Backend

SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
SHARED_MEMORY = "/dev/shm"

Rule = tuple[str, str]  # a path, and one of the supervisor's RIGHTS


def launch(plan: Plan) -> Launch:
    sandbox = {
        "folder": str(plan.content),
        "network": plan.site.network,
        "rules": list(_rules(plan)) if plan.site.backend is Backend.LANDLOCK else None,
    }
    return Launch(
        argv=lambda settings, report: [sys.executable, "-I", "-S", SUPERVISOR, settings, report],
        settings=marshal.dumps(sandbox),
        stop_signal=signal.SIGTERM,
    )


def _rules(plan: Plan) -> Iterator[Rule]:
    site, hidden = plan.site, plan.site.closed
    yield from ((device, "write") for device in DEVICES)
    yield from (("/proc", "read"), (str(site.scratch), "write"))
    yield from ((str(folder), "read") for folder in site.handouts if folder.exists())
    if not any(within(path, SHARED_MEMORY) for path in (site.workspace, *hidden)):
        yield SHARED_MEMORY, "semaphores"
    for path in (*plan.readable, *plan.checkout.shared):
        yield from _around(path, hidden, "read")
    for path in plan.writable:
        yield from _around(path, (*hidden, site.workspace, *plan.checkout.shared), "write")
    yield from _around(plan.content, hidden, "write" if plan.writes_workspace else "read")
    yield str(plan.content), "list"
    if plan.content != site.workspace:
        # Nothing can be mounted here, and the scripts of a copied .venv name their interpreter in the original.
        yield from _around(site.workspace, hidden, "read")


def _around(path: Path, closed: Sequence[Path], rights: str) -> Iterator[Rule]:
    """Landlock can only allow, so a folder that holds a closed one is granted entry by entry."""
    inside = below(path, closed)
    if not inside or not path.is_dir():
        yield str(path), rights
        return
    for child in path.iterdir():
        if child not in inside and not child.is_symlink():
            yield from _around(child, inside, rights)
