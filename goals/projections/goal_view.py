"""What the goal page shows. A query here runs only if the page reads it."""

from cybernetics.config import settings_of
from goals import spending
from goals.actions.order import newest_of
from goals.control.measuring import HIDDEN_FAILED
from goals.models import AgentRun, Goal, Proposal, Revision, Round, Status, WorkspaceChange
from goals.projections import inbox
from goals.projections.goals import deferred_items, shown
from goals.projections.paging import page_of
from goals.projections.shapes import Json
from goals.projections.usage import summed_usage, usage_of
from goals.projections.work import work_of
from goals.reverting import is_undone
from relay.approvals import grants_of
from relay.models import Approval

ROUNDS = 10
LATEST = 50
"""Of revisions, amendments and rounds with deferred items. The API and the audit history have them all."""


def goal_view(goal: Goal, page: int) -> Json:
    latest = goal.rounds.defer("patch", "goal_diff").filter(number=goal.round_number).first()
    rounds = page_of(shown(goal.rounds.order_by("-number")), page, ROUNDS)
    work, newest = work_of(goal), newest_of(goal.board, goal.after)
    approvals = Approval.objects.filter(goal_id=goal.pk)
    revisions = Revision.objects.filter(successor__lineage=goal.lineage_id).order_by("-id")
    deferring = goal.rounds.filter(triage__defer__0__isnull=False).only("goal", "number", "triage")
    changes = WorkspaceChange.objects.filter(goal__lineage=goal.lineage_id, state=WorkspaceChange.State.DONE)
    return {
        "latest": latest,
        "rounds": rounds,
        "results": [(round, usage_of(round.runs.all())) for round in rounds.items],
        "hidden_failed": HIDDEN_FAILED,
        "work": work,
        "diff": work.get("diff"),
        "awaits_approval": latest and latest.state == Round.State.WAITING and not latest.resume_at,
        "undone_since": is_undone(goal),
        # Each undo makes the page look again at what has changed since the goal was verified.
        "undo_count": changes.count(),
        "checks_not_run": latest.lacks(goal.board.standing_checks) if latest and goal.finished else [],
        "baseline_proves_nothing": goal.baseline and all(check["pass"] for check in goal.baseline),
        "deferred": deferred_items(goal, list(deferring.order_by("-number")[:LATEST])),
        "revisions": revisions.select_related("previous", "successor", "message")[:LATEST],
        "amendments": goal.lineage.amendments.order_by("-id")[:LATEST],
        "approvals": inbox.with_goal_title(approvals.filter(outcome="")),
        # What the agents did or tried beyond the workspace, which no diff shows.
        "ended_approvals": approvals.exclude(outcome="").order_by("-id")[:LATEST],
        "grants": grants_of(goal.pk),
        "proposals": goal.proposals.filter(state=Proposal.State.WAITING),
        "declined_proposals": goal.proposals.filter(state=Proposal.State.DECLINED).order_by("-id")[:LATEST],
        "predecessors": list(dict.fromkeys(newest[each] for each in goal.after)),
        **_spending(goal),
    }


def _spending(goal: Goal) -> Json:
    """Returns the budget, and what was spent along the lineage, which is what the budget counts."""
    usage = summed_usage(spending.runs_of_lineage(goal.lineage_id))
    budget = spending.budget_of(goal.lineage, settings_of(goal.board.organisation_id))
    return {
        "usage": usage,
        "usage_by_role": [(agent.label, usage["roles"][agent]) for agent in AgentRun.Agent if agent in usage["roles"]],
        "budget": {**budget.model_dump(), "seconds": (budget.minutes or 0) * 60},
        "is_open_to_work": goal.status not in (Status.CONFIRMED, Status.SUPERSEDED),
    }
