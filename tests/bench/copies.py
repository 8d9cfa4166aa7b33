"""How long a goal takes to make its agent's first request, on a project with many ignored files."""

import threading
import time
from functools import partial

from cybernetics.access import TERMINAL
from cybernetics.actions.config import update_settings
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from goals.rounds.runner import work_on_round
from tests.bench.figures import in_turn, ratio
from tests.bench.people import Member
from tests.proof.projects import MENDED, SITE_PACKAGES, UNITTEST
from tests.support.driving import put

PROJECT = UNITTEST | {"calc.py": MENDED, ".gitignore": ".venv\nnode_modules\n"}
IGNORED = [
    *(f"{SITE_PACKAGES}/package{n // 100}/module{n}.py" for n in range(10_000)),
    *(f"node_modules/package{n // 25}/lib/module{n}.js" for n in range(20_000)),
]


def until_first_request(board, checks, *, isolated=False):
    """In milliseconds. An isolated goal keeps its copy."""
    round = create_goal(board, GoalInput(title="Look at it", checks=checks, isolated=isolated), actor=TERMINAL)
    start = time.monotonic()
    work_on_round(round.pk)
    for thread in threading.enumerate():
        if thread.name == "freezing":  # or it would slow the next one that is timed
            thread.join()
    round.refresh_from_db()
    assert round.report, round.failed
    return (float(round.report["summary"]) - start) * 1000


def measure(installation):
    member = Member(installation)
    update_settings(member.organisation, changes={"sessionModel": "openai/clock"}, actor=TERMINAL)
    for what, checks in {"no check": [], "a check": ["python3 -m unittest"]}.items():
        bare, large = member.new_board(), member.new_board()
        put(bare.workspace, PROJECT)
        put(large.workspace, PROJECT | {path: f"# {path}\n" * 40 for path in IGNORED})
        until_first_request(bare, checks)
        first = until_first_request(large, checks)
        sides = (partial(until_first_request, board, checks) for board in (large, bare))
        later, without = in_turn(*sides, repeats=3, warm_up=0)
        yield ratio(f"{len(IGNORED):,} ignored files to none, {what}: first goal", first, without)
        yield ratio("  a later goal", later, without)
