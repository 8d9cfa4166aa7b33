"""Which revisions and resumptions need a person. Pure: each function gives the cause, or nothing.

`cybernetics.access` says what an actor's kind may do at all. These say what a request amounts to.
"""

from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from cybernetics.access import Actor, Right
from goals.models import Depth, Goal


def why_revising_needs_a_person(goal: Goal, successor: Goal, actor: Actor, *, raises_budget: bool) -> str:
    """Returns why this actor can only propose the revision, in English as the record keeps it, or nothing."""
    dropped_waits = set(goal.awaited or ()) - set(successor.after)
    drops_verifier = _drops_verifier(goal, successor.depth)
    rules = [
        (Right.DECIDE, set(goal.checks) - set(successor.checks), gettext_noop("It drops a check.")),
        (Right.DECIDE, set(goal.protect) - set(successor.protect), gettext_noop("It drops a protected path.")),
        (Right.DECIDE, raises_budget, gettext_noop("It raises a budget.")),
        (Right.DECIDE, drops_verifier, gettext_noop("It drops the verifier and the board's standing checks.")),
        (Right.INITIATE, True, gettext_noop("No person asked for it.")),
        (Right.DIRECT, successor.objective != goal.objective, gettext_noop("It changes the objective.")),
        (Right.DIRECT, successor.first_brief != goal.first_brief, gettext_noop("It gives the verifier a brief.")),
        (Right.DIRECT, dropped_waits, gettext_noop("It drops a goal that this one waits for.")),
        (Right.DIRECT, goal.confirmed_at, gettext_noop("It reopens a goal that a person confirmed.")),
        (Right.DIRECT, goal.waits_for_a_person, gettext_noop("It resumes a goal that waits for a person.")),
    ]
    return next((cause for right, applies, cause in rules if applies and right not in actor.ceiling), "")


def why_resuming_needs_a_person(goal: Goal, depth: str | None, actor: Actor) -> str:
    if goal.waits_for_a_person and Right.DIRECT not in actor.ceiling:
        cause = _("%(goal)s waits for a person (%(reason)s). An agent cannot resume it.")
        return cause % {"goal": goal.pk, "reason": goal.pause_reason}
    if _drops_verifier(goal, depth) and Right.DECIDE not in actor.ceiling:
        return _("Only a person can make a full goal quick, since that drops its verifier.")
    return ""


def verifiers_brief(inherited: str, given: str | None, actor: Actor) -> str:
    """Returns the brief that a successor is verified against. An outside agent's new one only directs the work."""
    return inherited if inherited and Right.DIRECT not in actor.ceiling else given or inherited


def _drops_verifier(goal: Goal, depth: str | None) -> bool:
    return (goal.depth, depth) == (Depth.FULL, Depth.QUICK)
