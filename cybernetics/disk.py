"""Keeps room on the disk, since nothing can be cancelled or pruned unless the database can write."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

MB = 1 << 20
RESERVE_BYTES = 32 * MB


def room_on(folder: Path) -> tuple[int, int]:
    """Returns the bytes that are free on its disk, and how many of them commands must leave."""
    usage = shutil.disk_usage(folder)
    return usage.free, min((usage.used + usage.free) // 10, 2048 * MB)


def spend_reserve(**signal: Any) -> None:
    """Deletes the reserve if something has filled the disk all the same."""
    with suppress(FileNotFoundError):  # it is gone already, or the whole data directory is
        if room_on(settings.HOME)[0] < RESERVE_BYTES // 8:
            (settings.HOME / "reserve").unlink()


def sweep() -> None:
    """Keeps a file of reserved bytes in the data directory, for as long as there is room for it."""
    spend_reserve()
    free, floor = room_on(settings.HOME)
    if free > floor + 2 * RESERVE_BYTES and hasattr(os, "posix_fallocate"):
        with suppress(OSError), (settings.HOME / "reserve").open("ab") as reserve:
            if reserve.tell() < RESERVE_BYTES:
                os.posix_fallocate(reserve.fileno(), 0, RESERVE_BYTES)
