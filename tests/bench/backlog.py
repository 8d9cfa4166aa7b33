"""Many correct goals at once on one board, with default settings and a suite that keeps a processor busy."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from django.utils import timezone

from goals.models import CheckRun, Round
from tests.bench.cluster import CLIENTS, use_script
from tests.bench.figures import Figure, milliseconds, ratio
from tests.bench.people import Member
from tests.support.driving import put

PATIENCE_SECONDS = 3600
REST_SECONDS = 0.5
SUITE = """import signal, time, unittest
def give_up(*_):
    raise TimeoutError
class Heavy(unittest.TestCase):
    def test_in_time(self):
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, {seconds} * 2 + 1)
        while time.process_time() < {seconds}:
            pass
        signal.alarm(0)
"""


def measure(installation, goals=30, seconds=3.0):
    member = Member(installation, role="admin")
    quiet, busy = member.new_board(), member.new_board()
    for board in (quiet, busy):
        put(board.workspace, {"test_heavy.py": SUITE.format(seconds=seconds)})
    installation.serve()
    use_script(member, "feature")
    [alone], _pages = until_settled(member, quiet, 1)
    times, pages = until_settled(member, busy, goals)
    idle = [page(member, busy) for _ in range(15)]

    rounds = Round.objects.select_related("goal")
    unmet = [each for each in rounds if (each.number, each.goal.status) != (1, "met") or each.goal.lineage.copy]
    why = "".join(str(each.failed or each.decision) for each in unmet[:1])
    yield Figure(f"of {goals} goals, those not met and landed in round 1", len(unmet), 0, why)
    yield ratio("the first of them against one goal alone", min(times), alone, 2, "s")
    yield ratio("the last of them against one goal alone", max(times), alone, unit="s")
    yield ratio("the board's page meanwhile against its idle time", median(pages), median(idle), 3)
    yield ratio("  the slowest twentieth", sorted(pages)[len(pages) * 19 // 20], median(idle))
    yield Figure(
        "runs of the suite for a goal, beside its map", CheckRun.objects.filter(lineage__board=busy).count() / goals
    )


def until_settled(member, board, goals):
    """Returns the seconds after which each goal had settled, and the milliseconds of the board's page meanwhile."""

    def start(number):
        goal = {"action": "start", "title": f"Add feature_{number}", "checks": ["python3 -m unittest"]}
        member.api.post(f"/boards/{board.pk}/tool", json=goal | {"waitSeconds": 0}).raise_for_status()

    began, pages = timezone.now(), []
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(start, range(goals)))
    while board.rounds.exclude(state="settled").exists():
        assert (timezone.now() - began).total_seconds() < PATIENCE_SECONDS, "The rounds never settled."
        pages.append(page(member, board))
    return [(round.settled_at - began).total_seconds() for round in board.rounds.filter(number=1)], pages


def page(member, board):
    time.sleep(REST_SECONDS)
    return milliseconds(lambda: member.browser.get(f"/boards/{board.pk}/").raise_for_status())
