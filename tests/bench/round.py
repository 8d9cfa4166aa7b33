"""The standard round with an instant model, from the API's `start` until it is settled, against LangGraph."""

import time

from django.db import connection

from goals.models import Round
from tests.bench import rival
from tests.bench.endpoint import FILES, STANDARD_CALLS
from tests.bench.figures import in_turn, milliseconds, ratio
from tests.bench.people import Member

REPEATS = 40
REST_SECONDS = 0.03
"""What follows a round's last commit must not run in the other side's time."""


def measure(installation):
    member = Member(installation)
    board, theirs = member.new_board(), rival.standard_round(installation.model.url, installation.folder / "rival")
    installation.serve()

    def ours():
        elapsed = milliseconds(lambda: wait_until_settled(member.start(board)))
        time.sleep(REST_SECONDS)
        return elapsed

    times = in_turn(ours, lambda: milliseconds(theirs), repeats=REPEATS, warm_up=5)
    require_standard_rounds()
    yield ratio("standard round against LangGraph", *times, limit=2)


def wait_until_settled(goal_id):
    """Looks in the database, which sees the commit without giving the server more to do."""
    query, deadline = "SELECT 1 FROM goals_round WHERE goal_id = %s AND state = 'settled'", time.monotonic() + 60
    with connection.cursor() as cursor:
        while not cursor.execute(query, [goal_id]).fetchall():
            assert time.monotonic() < deadline, "The round never settled."
            time.sleep(0.001)


def require_standard_rounds():
    """A round that failed early would be quick too."""
    for round in Round.objects.select_related("goal").prefetch_related("runs"):
        assert round.goal.status == "met", round.failed or round.decision
        assert sum(run.requests for run in round.runs.all()) == STANDARD_CALLS
        assert round.diff["totalFiles"] == len(FILES)
