"""`python -m tests.chaos [--short] [--seed N]`. Exits 1 if an invariant is breached, and then keeps the logs."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.chaos import invariants
from tests.chaos.agents import UnreliableModel
from tests.chaos.cluster import Cluster
from tests.chaos.cramped import faults_on_a_small_disk
from tests.chaos.faults import Faults
from tests.chaos.people import People
from tests.chaos.plans import Planner
from tests.chaos.routines import Routines
from tests.support.installation import Installation
from tests.support.services import Postgres, Redis


@dataclass(frozen=True)
class Size:
    goals: int
    messages: int
    boards: int
    waves: int
    """Each wave has every fault once."""


FULL, SHORT = Size(goals=200, messages=60, boards=40, waves=4), Size(goals=24, messages=10, boards=8, waves=1)
QUIET_SECONDS = 1200  # 200 goals take turns at the slots, for their maps too


def run(size, seed, folder):
    with Postgres() as database, Redis() as broker, UnreliableModel(seed) as model:
        os.environ.update(TEST_DATABASE_URL=database.url, TEST_REDIS_URL=broker.url)
        with Installation(folder, model) as installation, ThreadPoolExecutor(16) as threads:
            cluster = Cluster(installation, database, broker)
            people, faults = People(cluster, size.boards, seed), Faults(cluster, threads, seed)
            cramped = threads.submit(faults_on_a_small_disk, folder / "cramped")
            approving = threads.submit(people.approve)
            try:
                starting = threads.submit(people.start_goals, size.goals)
                talking = threads.submit(people.talk, size.messages)
                people.routines = Routines(cluster, people)
                scheduling = threads.submit(people.routines.set_up, size.goals // 4)
                planning = threads.submit(Planner(people).run, size.waves * 2)
                faults.inflict(size.waves)
                starting.result()
                talking.result()
                scheduling.result()
                planning.result()
                cluster.wait_until_quiet(QUIET_SECONDS)
                cluster.announce("the wait for quiet is over")
            finally:
                cluster.ending.set()
            approving.result()
            print(*invariants.figures(cluster, people, faults), sep="\n")
            return invariants.check(cluster, people, faults, cramped.result())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--short", action="store_true", help="every fault once, on fewer goals")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes too")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True)
    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="cybernetics-chaos-"))
    print(f"Seed {options.seed}. The logs are in {folder}, and stay if the run fails.")
    held = run(SHORT if options.short else FULL, options.seed, folder)
    print(f"{'Every invariant held' if held else 'BREACHED'}, after {time.monotonic() - began:.0f} s.")
    if held and not options.keep:
        shutil.rmtree(folder, ignore_errors=True)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
