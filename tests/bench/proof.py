"""What proof adds to a goal's first round with an instant model, where the checks are nearly all of the time."""

from functools import partial
from unittest.mock import patch

from cybernetics.access import TERMINAL
from cybernetics.actions.config import update_settings
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from goals.rounds import checks
from goals.rounds.runner import work_on_round
from tests.bench.endpoint import ADD_A_TEST
from tests.bench.figures import Figure, in_turn, milliseconds, ratio
from tests.bench.people import Member
from tests.proof.projects import SITE_PACKAGES, UNITTEST
from tests.support.driving import put

REPEATS = 7
SETTINGS = {"sessionModel": "openai/mending", "examine": False}  # an exam's time is mostly the model's
DEFAULTS = {"guardHarness": None, "checkRuns": None}
UNGUARDED = {"guardHarness": False, "checkRuns": 1}
HIDDEN = {"command": "python3 hidden.py", "files": {"hidden.py": "import calc\nassert calc.add(7, 7) == 14\n"}}
ROUNDS = {
    "leaves the harness alone": {},
    "adds a test": {"brief": ADD_A_TEST},
    "has a hidden check": {"hiddenChecks": [HIDDEN]},
}
INSTALLED = [
    *(f"{SITE_PACKAGES}/package{n // 100}/module{n}.py" for n in range(10_000)),
    *(f"node_modules/package{n // 25}/lib/module{n}.js" for n in range(20_000)),
]


def met_round(board, settings, **given):
    """Its milliseconds, and how often it ran a check."""
    update_settings(board.organisation, changes=SETTINGS | settings, actor=TERMINAL)
    put(board.workspace, UNITTEST)
    round = create_goal(board, GoalInput(title="Mend it", checks=["python3 -m unittest"], **given), actor=TERMINAL)
    with patch.object(checks, "run_check", wraps=checks.run_check) as counted:
        elapsed = milliseconds(work_on_round, round.pk)
    round.refresh_from_db()
    assert round.proof, round.failed or round.decision
    return elapsed, counted.call_count


def measure(installation):
    member, runs = Member(installation), {}

    def on_a_new_board(settings, given):
        elapsed, runs[settings is DEFAULTS] = met_round(member.new_board(), settings, **given)
        return elapsed

    for what, given in ROUNDS.items():
        sides = (partial(on_a_new_board, settings, given) for settings in (DEFAULTS, UNGUARDED))
        yield ratio(f"a round that {what}, to unguarded", *in_turn(*sides, repeats=REPEATS, warm_up=1))
        # On the base, on the work, once more against flakiness, and three times on spoiled files.
        yield Figure("  runs of its checks", runs[True], None if given else 6, f"{runs[False]} unguarded")

    board, bare = member.new_board(), partial(on_a_new_board, DEFAULTS, {})
    put(board.workspace, {".gitignore": ".venv\nnode_modules\n"} | {path: f"# {path}\n" * 40 for path in INSTALLED})
    first, _ = met_round(board, DEFAULTS)
    later, without = in_turn(lambda: met_round(board, DEFAULTS)[0], bare, repeats=3, warm_up=0)
    yield ratio(f"the first goal with {len(INSTALLED):,} ignored files, to none", first, without)
    yield ratio("a later goal there, to none", later, without)
