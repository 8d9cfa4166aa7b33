"""Each kind of work has places of its own in a worker, so that no kind can starve another."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import connection

from cybernetics.jobs.connections import DATABASE_AWAY, release_connection
from cybernetics.jobs.leases import draining

logger = logging.getLogger(__name__)

LOOK_SECONDS = 1.0

Key = int | str


class Lane:
    """Runs `work(key)` on a thread for each key that waits, as far as it has places.

    `waiting(most)` reads the keys from the database, in the order in which they are owed a place. A hint only saves
    the wait for the next look. `work` claims its row, and does nothing if another worker was first. `share` hears
    after each look of the first key that got no place, or None.
    """

    def __init__(
        self,
        work: Callable[[Any], None],
        waiting: Callable[[int], Sequence[Key]],
        *,
        places: int | None = None,
        share: Callable[[Key | None], None] = lambda key: None,
    ) -> None:
        self.work, self.waiting, self.share = work, waiting, share
        self.own_places, self.places = places, 0
        self.running: set[Key] = set()
        self._crowded = False
        self._lock = threading.Lock()
        self._look_now = threading.Event()

    def serve(self, concurrency: int) -> None:
        """Starts work until the process drains, in `concurrency` places unless the lane has a number of its own."""
        self.places = self.own_places or concurrency
        while not draining.is_set():
            self._look_now.clear()
            with surviving("Looking for work"):
                self._look()
            self._look_now.wait(LOOK_SECONDS)
        connection.close()

    def hint(self, key: Key) -> None:
        # While others wait for a place, a newcomer must not walk past them.
        if self._crowded or not self._start(key):
            self._look_now.set()

    def _look(self) -> None:
        waiting = [key for key in self.waiting(self.places + 1) if key not in self.running]
        left_out = next((key for key in waiting if not self._start(key)), None)
        self._crowded = left_out is not None
        self.share(left_out)

    def _start(self, key: Key) -> bool:
        with self._lock:
            if key in self.running or len(self.running) >= self.places or draining.is_set():
                return False
            # Work mostly waits, and a waiting thread costs a fiftieth of the memory of a waiting process.
            threading.Thread(target=self._run, args=[key], name=f"{self.work.__name__}-{key}", daemon=True).start()
            self.running.add(key)
        return True

    def _run(self, key: Key) -> None:
        try:
            with surviving(f"{self.work.__name__}({key})"):
                self.work(key)
            connection.close()
        finally:
            with self._lock:
                self.running.discard(key)
            self._look_now.set()


@contextmanager
def surviving(what: str) -> Iterator[None]:
    """Logs a failure, and rests so that a lasting one is not tried again at full speed. Leases mend the rest."""
    try:
        yield
    except DATABASE_AWAY as error:
        logger.warning("%s broke off, as the database is away: %s", what, str(error).partition("\n")[0])
    except Exception:
        logger.exception("%s failed", what)
    else:
        release_connection()
        return
    connection.close()
    time.sleep(LOOK_SECONDS)
