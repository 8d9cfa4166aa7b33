"""What the workers hold for 1,000 rounds that wait for an approval, against what they hold with no round open."""

import time

from relay.models import Approval
from tests.bench.cluster import database_connections, start_cluster, start_goals, use_script
from tests.bench.figures import Figure
from tests.bench.people import Member, wait_for_rounds

ROUNDS = 1000
WARM_UP_ROUNDS = 40
"""Enough to fill the connection pools, which keep what they have opened."""


def held(workers):
    time.sleep(2)
    return sum(worker.num_threads() for worker in workers), database_connections()


def measure(installation):
    member = Member(installation, role="admin")
    boards = [member.new_board() for _ in range(ROUNDS)]
    workers = start_cluster(installation)
    start_goals(member, boards[:WARM_UP_ROUNDS])
    wait_for_rounds("settled", WARM_UP_ROUNDS)
    idle = held(workers)
    use_script(member, "asking")
    start_goals(member, boards)
    wait_for_rounds("waiting", ROUNDS)
    assert Approval.objects.filter(outcome="").count() == ROUNDS
    for what, before, after in zip(("threads", "connections"), idle, held(workers), strict=True):
        yield Figure(f"{what} held by 1,000 waiting rounds", after - before, 0, f"{after} against {before} when idle")
