from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from gate.slots import Turns
from goals.rounds.context import A_SLOT
from tests.support.driving import ok
from tests.support.installation import eventually
from tests.support.scripts import writes
from tests.support.working import work_until_quiet


def work():
    work_until_quiet()
    connection.close()


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_goal_says_that_it_waits_for_a_slot_and_can_be_cancelled_there(member, model, is_cancelled):
    model.task = writes("n.txt")
    goal, other = member.start(checks=["test -f n.txt"]), Turns(0, 0)
    with ThreadPoolExecutor(1) as worker, other.slot(lambda: None, alone=True):
        working = worker.submit(work)
        eventually(lambda: member.items("goals")[0].get("waitsFor") == A_SLOT)
        if is_cancelled:
            ok(member.tool("cancel", goalId=goal))
            working.result()
    assert member.goal(goal)["status"] == ("cancelled" if is_cancelled else "met")
    assert "waitsFor" not in member.items("goals")[0]
