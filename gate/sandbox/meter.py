"""Measures what a sandbox uses, from outside, through /proc. Without /proc, only the size of one file is capped."""

import os
import re
import resource
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from cybernetics.disk import MB, room_on
from gate.sandbox import cgroups
from gate.sandbox.init import LINUX
from gate.sandbox.process import Launcher
from gate.sandbox.site import Backend, Site
from gate.snapshots.disk import closing

AGENT_NICENESS = 10
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
DISK_IS_FULL = "the server's disk is nearly full. Remove the large files that you made, and write less"
PARENT, THREADS, RESIDENT_PAGES = 1, 17, 21  # fields of /proc/PID/stat, counted from after the name


class Meter:
    """Made before the first command runs, so that what it opens is what the launcher set up."""

    def __init__(self, site: Site, launcher: Launcher, in_memory: Iterable[Path], stack: ExitStack) -> None:
        def opened(folder: str | Path) -> int:
            return stack.enter_context(closing(os.open(folder, os.O_RDONLY)))

        self.caps = site.caps
        self.contained = site.backend is Backend.BUBBLEWRAP
        # The sandbox's own /proc lists only its processes, which is far less to read.
        root = f"/proc/{launcher.leader}/root" if self.contained else ""
        self.ancestor, init = (1, launcher.leader) if self.contained else (launcher.leader, launcher.init)
        self.cgroup = cgroups.confine(init, self.caps) if LINUX else None
        if self.cgroup:
            stack.callback(self.cgroup.remove)
        with suppress(OSError):
            # If the whole machine runs out of memory, the kernel should pick a command and not the server.
            Path(f"/proc/{init}/oom_score_adj").write_text("1000")
        if site.lasting:  # an agent's commands yield to checks and to the pages
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, init, os.nice(0) + AGENT_NICENESS)
        self.free_before = {folder: room_on(folder)[0] for folder in (site.folder, site.private)}
        self.proc = opened(f"{root}/proc") if LINUX else None
        self.in_memory = [opened(f"{root}{folder}") for folder in in_memory]
        # Writes to a block device are counted for each process. Elsewhere, a neighbour's can pass for ours.
        uncounted = (folder for folder in (site.folder, site.scratch) if not os.major(folder.stat().st_dev))
        self.used_before = {disk: _used(disk) for disk in map(opened, uncounted)}

    @property
    def limits(self) -> dict[int, int]:
        """Backstops for the time between two measurements. They lie above the caps, so that the cap gets named."""
        room = min(max(free - floor // 2, 2 * MB) for free, floor in map(room_on, self.free_before))
        limits = {resource.RLIMIT_FSIZE: min((self.caps.disk_mb + 1) * MB, room) if self.caps.disk_mb else room}
        # Elsewhere, and on older kernels, this would count every process of the server's user.
        if self.caps.processes and self.contained and KERNEL >= (5, 14):
            limits[resource.RLIMIT_NPROC] = self.caps.processes * 2
        return limits

    def excess(self) -> str:
        """Says which cap has been passed. Empty if none has."""
        if self.cgroup and (excess := self.cgroup.excess()):
            return excess
        caps, processes = self.caps, self._processes()
        files = sum(map(_used, self.in_memory))
        if caps.processes and sum(int(fields[THREADS]) for fields in processes.values()) > caps.processes:
            return caps.over_processes
        if caps.disk_mb and self._written(processes, files) > caps.disk_mb * MB:
            return caps.over_disk
        if self._fills_a_disk(processes, files):
            return DISK_IS_FULL
        at_most = files + resource.getpagesize() * sum(int(fields[RESIDENT_PAGES]) for fields in processes.values())
        if caps.memory_mb and at_most > caps.memory_mb * MB and self._memory(processes, files) > caps.memory_mb * MB:
            return caps.over_memory
        return ""

    def _fills_a_disk(self, pids: Iterable[int], files: int) -> bool:
        """Whether the sandbox is filling a disk that is nearly full. An agent that only clears up is not."""
        for folder, before in self.free_before.items():
            with suppress(FileNotFoundError):
                free, floor = room_on(folder)
                if free < floor and before - free > MB:
                    # Space can be taken without a write. Then nobody can tell by whom, so it counts only near the end.
                    is_near_the_end = free < floor // 4 < before - free
                    return is_near_the_end or self._written(pids, files) - files > MB
        return False

    def _processes(self) -> dict[int, list[bytes]]:
        """The fields of `stat` for each of the sandbox's processes, parents first."""
        known, children = {}, defaultdict(list)
        with suppress(OSError):
            names = os.listdir(self.proc) if self.proc else []  # noqa: PTH208 (it is a descriptor)
            for pid in map(int, filter(str.isdigit, names)):
                if fields := self._read(pid, "stat").rpartition(b")")[2].split():
                    known[pid] = fields
                    children[int(fields[PARENT])].append(pid)
        family = [self.ancestor]
        for pid in family:
            family += children.pop(pid, ())
        return {pid: known[pid] for pid in family if pid in known}

    def _written(self, pids: Iterable[int], files: int) -> int:
        """Bytes written so far. A parent takes over the counts of a child that has ended, so those are included."""
        counts = [self._numbers(pid, "io") for pid in pids]
        to_disk = sum(each["write_bytes"] - each["cancelled_write_bytes"] for each in counts)
        # Some file systems, such as tmpfs, count nothing. There it is their growth, as far as our writes explain it.
        growth = max((_used(disk) - before for disk, before in self.used_before.items()), default=0)
        return max(to_disk + files, min(growth, sum(each["wchar"] for each in counts)))

    def _memory(self, pids: Iterable[int], files: int) -> int:
        """Bytes in use, which is slow to find. Shared memory counts once, and files the kernel can drop do not."""
        private = shared = 0
        for pid in pids:
            # A process can close the first of these to us, but not the second.
            exact = self._numbers(pid, "smaps_rollup")
            sizes = exact if "Pss_Anon" in exact else self._numbers(pid, "status")
            private += 1024 * (sizes["Pss_Anon"] + sizes["RssAnon"])
            shared += 1024 * (sizes["Pss_Shmem"] + sizes["RssShmem"])
        return private + max(shared, files)

    def _numbers(self, pid: int, name: str) -> defaultdict[str, int]:
        found = re.findall(rb"^(\w+):\s+(\d+)", self._read(pid, name), re.MULTILINE)
        return defaultdict(int, {key.decode(): int(number) for key, number in found})

    def _read(self, pid: int, name: str) -> bytes:
        try:
            with os.fdopen(os.open(f"{pid}/{name}", os.O_RDONLY, dir_fd=self.proc), "rb", 0) as file:
                return file.read(4096)
        except OSError:
            return b""  # it has ended


def _used(descriptor: int) -> int:
    status = os.fstatvfs(descriptor)
    return (status.f_blocks - status.f_bfree) * status.f_frsize
