"""Before a goal's first work: the board's set-up command, and a note of how everything was."""

from functools import partial

from gate.sandbox import Mode
from goals.rounds import conventions, set_up, snapshots
from goals.rounds.checks import Checker
from goals.rounds.context import RoundContext


def prepare(context: RoundContext) -> None:
    goal, command = context.goal, context.environment.setup_command
    if goal.baseline is None and not goal.ignored_harness:
        _inherit(context)
    is_new = goal.baseline is None or context.has_new_copy
    if command and not context.round.so_far.set_up and (is_new or command != goal.set_up_with):
        set_up.before_work(context)
    set_up.unfinished_mark(context.round.folder).unlink(missing_ok=True)
    if context.check_commands or context.hidden_checks:
        Checker(context, snapshots.take(context)).measure_base()
    if goal.baseline is None:
        context.save_goal(baseline=[])


def _inherit(context: RoundContext) -> None:
    """Gives a revision the starting point of the unconfirmed goal before it, so that it cannot hide a cheat."""
    earlier = context.earlier_rounds().filter(goal__baseline__isnull=False).exclude(goal=context.goal).last()
    if earlier and not earlier.goal.confirmed_at:
        inherited = ["conventions", "allowed"]
        if earlier.copy == context.round.copy:
            inherited += ["ignored_harness", "set_up_from"]
        context.save_goal(**{name: getattr(earlier.goal, name) for name in inherited})
        return
    if earlier and context.delivery and context.delivery.base != context.delivery.start:
        context.save_goal(allowed=earlier.goal.allowed)  # its work is not merged yet, and so is measured again
    if found := conventions.in_folder(
        ".", partial(conventions.text_in_workspace, context.site("task", Mode.READ_ONLY))
    ):
        context.save_goal(conventions=found)
