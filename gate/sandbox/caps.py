"""What one sandbox may use. `meter` measures it, and `cgroups` has the kernel hold it where that can be had."""

from dataclasses import dataclass
from typing import Self

from django.conf import settings


@dataclass(frozen=True)
class Caps:
    """The most that the processes of one sandbox may use together. 0 means no cap."""

    memory_mb: int = 0
    processes: int = 0  # threads count, as they do for the kernel
    disk_mb: int = 0  # bytes written

    @classmethod
    def configured(cls) -> Self:
        return cls(settings.SANDBOX_MEMORY_MB, settings.SANDBOX_PROCESSES, settings.SANDBOX_DISK_MB)

    def describe(self) -> str:
        caps = [
            (self.memory_mb, "MB of memory"),
            (self.processes, "processes and threads"),
            (self.disk_mb, "MB written"),
        ]
        listed = ", ".join(f"{most} {what}" for most, what in caps if most)
        return f"Commands are killed if together they go over a cap: {listed}." if listed else ""

    @property
    def over_memory(self) -> str:
        return f"the sandbox went over its memory cap of {self.memory_mb} MB (CYBERNETICS_SANDBOX_MEMORY_MB)"

    @property
    def over_processes(self) -> str:
        return f"the sandbox went over its cap of {self.processes} processes (CYBERNETICS_SANDBOX_PROCESSES)"

    @property
    def over_disk(self) -> str:
        return f"the sandbox went over its cap of {self.disk_mb} MB written to disk (CYBERNETICS_SANDBOX_DISK_MB)"
