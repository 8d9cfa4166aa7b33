import signal
import threading
import time
from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from cybernetics.errors import Conflict, Invalid
from cybernetics.jobs.worker import DEFAULT_CONCURRENCY, Worker
from cybernetics.management.base import ProductCommand
from cybernetics.models import Board

GRACE_SECONDS = 25
WITHOUT_REDIS = (
    "REDIS_URL is not set, so `serve` runs a worker of its own and this one is not needed. It will still take work, "
    "by looking in the database every second, but it cannot push its progress to open pages."
)


class Command(ProductCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--concurrency", type=int, default=DEFAULT_CONCURRENCY, metavar="N", help="rounds at once")

    def handle(self, *, concurrency: int, **options: Any) -> None:
        if concurrency < 1:
            raise Invalid("--concurrency must be 1 or more.")
        _require_the_boards_folders()
        if not settings.REDIS_URL:
            self.stderr.write(WITHOUT_REDIS)
        stopped = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopped.set())
        worker = Worker(concurrency)
        worker.start()
        self.stdout.write(f"Worker {worker.name} is ready.")
        self.stdout.flush()
        # A signal that lands on another thread does not wake this one, where its handler has to run.
        while not stopped.is_set():
            time.sleep(0.1)
        worker.stop(GRACE_SECONDS)


def _require_the_boards_folders() -> None:
    """Refuses a data directory that is not the server's, where the worker would fail every round that it took."""
    newest = Board.objects.filter(attached_folder="").order_by("-created_at")[:20]
    if newest and not any(board.workspace.is_dir() for board in newest):
        raise Conflict(f"The boards' workspaces are not in {settings.HOME}. Set CYBERNETICS_HOME as it is for `serve`.")
