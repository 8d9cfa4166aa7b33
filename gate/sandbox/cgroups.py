"""Has the kernel hold a sandbox to its caps, where systemd has delegated a cgroup (v2) to the server."""

import logging
import os
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cybernetics.disk import MB
from gate.sandbox.caps import Caps

logger = logging.getLogger(__name__)

HIERARCHY = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
STALE_SECONDS = 60


@cache
def delegated() -> Path | None:
    """The cgroup that systemd marked as ours to divide, or None. Being writable is no sign: root can write any."""
    with suppress(OSError):
        own = HIERARCHY / MEMBERSHIP.read_text().partition("0::/")[2].strip()
        for group in (own, own.parent):
            if "user.delegate" in os.listxattr(group):
                # A cgroup that shares its resources out may hold no process itself.
                for pid in (group / "cgroup.procs").read_text().split():
                    (group / "server").mkdir(exist_ok=True)
                    with suppress(ProcessLookupError):
                        (group / "server/cgroup.procs").write_text(pid)
                (group / "cgroup.subtree_control").write_text("+memory +pids")
                return group
    return None


@dataclass(frozen=True)
class Cgroup:
    path: Path
    caps: Caps

    def excess(self) -> str:
        if self._count("memory.events", "oom"):
            return self.caps.over_memory
        return self.caps.over_processes if self._count("pids.events", "max") else ""

    def _count(self, file: str, event: str) -> int:
        with suppress(FileNotFoundError):
            return int(dict(line.split() for line in (self.path / file).read_text().splitlines())[event])
        return 0

    def remove(self) -> None:
        with suppress(OSError):  # the kernel refuses while it holds a process
            self.path.rmdir()


def confine(pid: int, caps: Caps) -> Cgroup | None:
    """Moves a process, and so all that it will start, to a new cgroup. Returns None where that cannot be done."""
    if not (parent := delegated()):
        return None
    for left in parent.glob("sandbox-*"):  # by a worker that was killed
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > STALE_SECONDS:
                left.rmdir()
    try:
        group = Cgroup(Path(tempfile.mkdtemp(prefix="sandbox-", dir=parent)), caps)
        (group.path / "memory.max").write_text(str(caps.memory_mb * MB or "max"))
        (group.path / "memory.oom.group").write_text("1")
        with suppress(OSError):  # it is there only if the kernel accounts for swap
            (group.path / "memory.swap.max").write_text("0" if caps.memory_mb else "max")
        (group.path / "pids.max").write_text(str(caps.processes or "max"))
        (group.path / "cgroup.procs").write_text(str(pid))
    except OSError as error:
        logger.warning("A sandbox got no cgroup, so its caps hold only by measuring: %s", error)
        return None
    return group
