import threading

import pytest

from cybernetics.jobs import fairness, lanes, leases
from goals import tasks
from tests.support.installation import eventually


class Workers:
    """Workers on threads of this process, with the product's lanes. They get no hints, and find work by looking."""

    def __init__(self):
        self.lanes, self.threads = [], []

    def start(self, concurrency=8):
        """Gives the worker's lane for rounds."""
        rounds, turns = tasks.round_lane(), tasks.turn_lane()
        for lane in (rounds, turns):
            self.serve(lane, concurrency)
        return rounds

    def serve(self, lane, concurrency):
        self.lanes.append(lane)
        self.threads.append(threading.Thread(target=lane.serve, args=[concurrency], daemon=True))
        self.threads[-1].start()

    def stop(self):
        leases.draining.set()
        leases.halting.set()
        try:
            for thread in self.threads:
                thread.join()
            eventually(lambda: not any(lane.running for lane in self.lanes))
        finally:
            leases.draining.clear()
            leases.halting.clear()


@pytest.fixture
def workers(database, model, monkeypatch):
    monkeypatch.setattr(lanes, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(fairness, "PATIENCE", fairness.PATIENCE / 10)
    made = Workers()
    yield made
    made.stop()
