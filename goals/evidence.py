"""A signed statement of what was measured for a met goal. docs/daily-work/evidence.md describes its fields."""

import json
from collections.abc import Sequence
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.utils.translation import gettext as _

from cybernetics import envelopes
from cybernetics.access import Actor
from cybernetics.actions.keys import private_key_of
from cybernetics.audit import locked
from cybernetics.errors import Conflict
from cybernetics.masking import Masker
from cybernetics.models import Board, Chain
from gate.proof.results import Outcome as CheckOutcome
from gate.snapshots import Snapshot
from gate.snapshots.patterns import matches_any
from gate.workspace import excluded_from, store_of
from goals.models import AgentRun, Goal, Round, Status
from goals.projections.goals import proof_json
from goals.reverting import is_undone
from relay.models import Outcome

Json = dict[str, Any]


def evidence_of(goal: Goal, actor: Actor) -> Json:
    """Returns the statement in a signed DSSE envelope. Hand it out as `envelopes.as_file` writes it."""
    board = goal.board
    key = private_key_of(board.organisation, actor=actor)
    with locked(board):  # so that the chain's head covers just what is stated
        goal.refresh_from_db()
        if cause := why_no_evidence(goal):
            raise Conflict(cause)
        round = goal.rounds.get(number=goal.round_number)
        predicate = _predicate(goal, round)
    measured = Snapshot.parse(round.after)
    predicate["workspace"] = {  # what it takes to arrive at the same tree elsewhere
        "attached": not board.is_managed,
        "include": store_of(board).kept_in(measured),
        "exclude": [str(path.relative_to(board.workspace)) for path in excluded_from(board)],
    }
    statement = {
        "_type": envelopes.STATEMENT_TYPE,
        "subject": [{"name": goal.pk, "digest": {"gitTree": measured.tree}}],
        "predicateType": envelopes.EVIDENCE_TYPE,
        "predicate": Masker.of(board.organisation_id).clean(predicate),
    }
    # Sorted, since each database gives stored JSON back in an order of its own.
    text = json.dumps(statement, cls=DjangoJSONEncoder, ensure_ascii=False, sort_keys=True)
    return envelopes.sign(text.encode(), key)


def why_no_evidence(goal: Goal) -> str:
    if goal.status != Status.MET and not goal.confirmed_at:
        cause = _("%(goal)s is %(status)s. Only a met or confirmed goal has evidence.")
    elif not goal.rounds.filter(number=goal.round_number).exclude(after="").exists():
        cause = _(
            "Evidence is about exact files, and none were recorded for %(goal)s: "
            "its last round was quick or imported, or the workspace was too large for a snapshot."
        )
    elif is_undone(goal):
        cause = _("Some of the work of %(goal)s was undone, so it has no evidence until it is measured again.")
    else:
        return ""
    return cause % {"goal": goal.pk, "status": goal.status}


def _predicate(goal: Goal, round: Round) -> Json:
    board, chain = goal.board, Chain.objects.get(pk=goal.board.chain_id)
    lineage = list(goal.lineage.goals.filter(created_at__lte=goal.created_at).order_by("created_at"))
    runs = AgentRun.objects.filter(round__goal__in=lineage).exclude(model="")
    return {
        "organisation": board.organisation.slug,
        "board": board.pk,
        "goalId": goal.pk,
        "title": goal.title,
        "objective": goal.objective,
        "amendments": [
            {"by": each.author, "at": each.created_at, "text": each.text}
            for each in goal.lineage.amendments.filter(goal__in=lineage)
        ],
        "revises": [each.pk for each in lineage if each != goal],
        "startedBy": goal.created_by,
        "round": round.number,
        "metAt": round.settled_at,
        "baseline": round.base and {"gitTree": Snapshot.parse(round.base).tree},
        "checks": _checks(round),
        "hiddenChecks": [
            {"before": {"pass": not result["failedBefore"]}, "after": {"pass": result["pass"]}}
            for result in goal.hidden_checks.values_list("result", flat=True)
            if result
        ],
        "proof": proof_json(goal, round.proof),
        "harnessChanges": _harness_changes(round, lineage),
        "models": [
            {"agent": agent, "model": model} | ({"outside": outside} if outside else {})
            for agent, model, outside in sorted(set(runs.values_list("agent", "model", "outside")))
        ],
        "scripted": board.is_demo,
        "approvals": _approvals(board, lineage),
        "confirmed": _confirmation(goal),
        "audit": {"chain": chain.pk, "length": chain.length, "head": chain.head},
    }


def _checks(round: Round) -> list[Json]:
    return [
        {
            "command": check.command,
            "before": check.before and _outcome(check.before),
            "after": _outcome(check),
            "fixed": check.fixed,
            "lost": check.lost,
            **({"stillFailing": check.still_failing} if check.still_failing else {}),
        }
        for check in round.results
    ]


def _outcome(check: CheckOutcome) -> Json:
    """Leaves out the output, since it can hold a secret that nobody told us of."""
    return check.model_dump(include={"passed": True, "exit_code": True, "tests": {"passed", "failed", "skipped"}})


def _harness_changes(round: Round, lineage: Sequence[Goal]) -> list[Json]:
    """Lists them, with who allowed each. One that nobody allowed needed no permission: the checks pass without it."""
    permissions = round.board.events.filter(goal_id__in=[each.pk for each in lineage], type="goal.changes_allowed")
    clicked = {path: event.actor_name for event in permissions.order_by("seq") for path in event.data["paths"]}

    def allowed_by(path: str) -> str | None:
        beforehand = (each.created_by for each in lineage if matches_any(path, each.may_change))
        return clicked.get(path) or next(beforehand, None)

    return [
        {
            "path": each["path"],
            "status": each["status"],
            "allowedBy": allowed_by(each["path"]) if each["allowed"] else None,
        }
        for each in (round.harness or {}).get("changes", ())
    ]


def _approvals(board: Board, lineage: Sequence[Goal]) -> list[Json]:
    allowed = (Outcome.ALLOWED_ONCE, Outcome.ALLOWED_FOR_GOAL)
    return [
        {
            "by": each.decided_by,
            "at": each.decided_at,
            "outcome": each.outcome,
            "tool": each.tool,
            "args": {name: each.args[name] for name in ("command", "path") if name in each.args},
            "access": each.access,
        }
        for each in board.approvals.filter(goal_id__in=[goal.pk for goal in lineage], outcome__in=allowed)
    ]


def _confirmation(goal: Goal) -> Json | None:
    if not goal.confirmed_at:
        return None
    accepted = Snapshot.parse(goal.confirmed_snapshot).tree if goal.confirmed_snapshot else None
    standing = {"standingDecision": True} if goal.auto_confirmed else {}
    return {"by": goal.confirmed_by, "at": goal.confirmed_at, "gitTree": accepted, **standing}
