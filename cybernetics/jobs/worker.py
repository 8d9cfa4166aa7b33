"""A worker: Celery on threads, and the sweeps. `worker` runs one, and so does `serve` on the embedded default."""

import logging
import os
import socket
import threading
import time
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.utils.module_loading import autodiscover_modules, import_string

from cybernetics import llm
from cybernetics.jobs import leases
from cybernetics.jobs.queue import app
from cybernetics.providers import server_endpoints

logger = logging.getLogger(__name__)

DEFAULT_CONCURRENCY = 256
SWEEP_SECONDS = 2.0
SILENT_SECONDS = 15.0


class Worker:
    def __init__(self, concurrency: int = DEFAULT_CONCURRENCY) -> None:
        autodiscover_modules("tasks")
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        # Rounds mostly wait, and a waiting thread costs a fiftieth of the memory of a waiting process.
        self.celery = app.WorkController(
            hostname=self.name,
            pool_cls="threads",
            concurrency=concurrency,
            prefetch_multiplier=1,
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        )

    def start(self) -> None:
        kinds = [endpoint.kind for endpoint in server_endpoints().values()]
        for target in (self.celery.start, self._keep_sweeping, lambda: llm.warm_up(kinds)):
            threading.Thread(target=target, daemon=True).start()

    def stop(self, grace_seconds: float) -> None:
        """Work is handed over at its next step. What has not got there within the grace is cut off."""
        leases.draining.set()
        if not leases.wait_until_idle(grace_seconds):
            leases.halting.set()
            leases.wait_until_idle(5)
        (_heartbeats() / self.name).unlink(missing_ok=True)

    def _keep_sweeping(self) -> None:
        _heartbeats().mkdir(exist_ok=True)
        while not leases.draining.is_set():
            (_heartbeats() / self.name).touch()
            for path in settings.SWEEPS:
                try:
                    import_string(path)()
                except Exception:
                    logger.exception("The sweep %s failed", path)
                connection.close()
            leases.draining.wait(SWEEP_SECONDS)


def live_workers() -> list[str]:
    """By the files that they touch in the shared data directory."""
    return [path.name for path in _heartbeats().glob("*") if time.time() - path.stat().st_mtime < SILENT_SECONDS]


def _heartbeats() -> Path:
    return settings.HOME / "workers"
