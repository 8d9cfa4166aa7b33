"""What is done to the cluster, in waves."""

import signal
import time
from collections import Counter
from pathlib import Path
from random import Random

GAP_SECONDS = (2.5, 4.5)
FROZEN_SECONDS = 25
"""Past the lease, and the sweep that finds it expired."""
WATCHED_SECONDS = 60


class Faults:
    def __init__(self, cluster, threads, seed):
        self.cluster, self.threads, self.dice = cluster, threads, Random(f"{seed} faults")
        self.done, self.takeover_seconds, self.stopped = Counter(), [], []
        self.later, self.crash = [], False

    def inflict(self, waves):
        # The faults that take a lease to mend come first, so that the others fall into their aftermath.
        slow = [self.kill_worker, self.freeze_worker]
        quick = [self.kill_web, self.flush_redis, self.restart_redis, self.restart_postgres, self.stop_worker]
        faults = [fault for _ in range(waves) for kind in (slow, quick) for fault in self.dice.sample(kind, len(kind))]
        for number, fault in enumerate(faults, start=1):
            self.cluster.progress = number / len(faults)
            time.sleep(self.dice.uniform(*GAP_SECONDS))
            self.cluster.announce(fault.__name__.replace("_", " "))
            self.done[fault.__name__] += 1
            fault()
        for each in self.later:
            each.result()

    def kill_worker(self):
        worker = self._take_busiest()
        worker.kill()
        worker.wait()
        self.later.append(self.threads.submit(self._time_takeover, time.monotonic()))
        self.cluster.workers.append(self.cluster.start_worker())

    def stop_worker(self):
        worker = self._take_busiest()
        self.cluster.wait_until_started(worker)
        worker.terminate()
        self.stopped.append(worker)
        self.cluster.workers.append(self.cluster.start_worker())

    def freeze_worker(self):
        worker = self._take_busiest()
        worker.send_signal(signal.SIGSTOP)
        self.later.append(self.threads.submit(self._wake, worker))

    def kill_web(self):
        self.cluster.web.kill()
        self.cluster.web.wait()
        self.cluster.web = self.cluster.start_web()

    def flush_redis(self):
        self.cluster.broker.flush()

    def restart_redis(self):
        self.cluster.broker.restart(down_seconds=2)

    def restart_postgres(self):
        """In turn tidily, and as after a crash."""
        # A process that loses the database while it is starting exits.
        self.cluster.wait_until_started(self.cluster.web, *self.cluster.workers)
        database = self.cluster.database
        (database.crash if self.crash else database.restart)(down_seconds=1)
        self.crash = not self.crash

    def _take_busiest(self):
        """Each piece of work has a thread."""
        worker = max(self.cluster.workers, key=lambda each: len(list(Path(f"/proc/{each.pid}/task").glob("*"))))
        self.cluster.workers.remove(worker)
        return worker

    def _wake(self, worker):
        time.sleep(FROZEN_SECONDS)
        worker.send_signal(signal.SIGCONT)
        self.cluster.workers.append(worker)

    def _time_takeover(self, killed_at):
        """Until every round that was running has been renewed, claimed again, or has come to rest."""
        leases = "SELECT id, claim, lease_until FROM goals_round WHERE state = 'running'"
        # Under a cap, a round that is taken back may rightly have to wait for a place.
        in_line = "SELECT id FROM goals_round WHERE state = 'queued' AND waits_for = ''"
        silent = set(self.cluster.rows(leases))
        while silent and time.monotonic() - killed_at < WATCHED_SECONDS:
            time.sleep(0.25)
            now = self.cluster.rows(f"{leases} UNION ALL SELECT id, NULL, NULL FROM ({in_line}) queued")
            silent = {lease for lease in silent if lease in now or (lease[0], None, None) in now}
        self.takeover_seconds.append(time.monotonic() - killed_at)
