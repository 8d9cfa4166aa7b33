"""Setting a goal's budget, and waking the rounds that a budget suspended."""

from contextlib import suppress
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from cybernetics.access import CONTROLLER, Actor, Right
from cybernetics.audit import record
from cybernetics.config import Settings, settings_of
from cybernetics.errors import Conflict, Forbidden, Invalid
from cybernetics.models import Board, Organisation
from goals import spending
from goals.actions.scheduling import advance
from goals.actions.state import changing_goal, move, refuse_if_closed
from goals.inputs import Budget
from goals.model_choice import unpriced_model
from goals.models import Goal, Lineage, PauseReason, Round, Status


def set_budget(goal: Goal, budget: Budget, *, actor: Actor) -> None:
    """Sets the goal's own budget. If that is enough, a suspended round goes on from its last step."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE):
        refuse_if_closed(goal)
        if not budget.model_dump(exclude_none=True):
            raise Invalid(_("Give at least one of tokens, usd and minutes."))
        settings = settings_of(goal.board.organisation_id)
        is_its_own = spending.own_budget_is_spent(goal.board, goal.lineage, settings)
        if goal.pause_reason == PauseReason.BUDGET and month_is_spent(goal.board) and not is_its_own:
            raise Conflict(
                _("The organisation's monthly budget stops this goal, not its own. An admin can raise it in Settings.")
            )
        change_budget(goal, budget, settings, actor=actor)
        _wake_if_affordable(goal, settings, actor=actor)


def month_is_spent(board: Board) -> bool:
    return bool(spending.shortfall(board, None, settings_of(board.organisation_id)))


def wake_after_settings_change(organisation: Organisation, **_signal: Any) -> None:
    wake_affordable(Round.objects.filter(board__organisation=organisation))


def wake_affordable(rounds: QuerySet[Round]) -> None:
    """Wakes those of the rounds that are suspended, and that no budget or missing price stops any longer."""
    suspended = rounds.filter(state=Round.State.SUSPENDED).select_related("board", "goal__lineage")
    for round in suspended.defer("patch", "goal_diff"):
        goal, settings = round.goal, settings_of(round.board.organisation_id)
        if not _obstacle(goal, round, settings):
            with suppress(Conflict), changing_goal(goal, actor=CONTROLLER, right=Right.DRIVE):
                _wake_if_affordable(goal, settings, actor=CONTROLLER)


def change_budget(goal: Goal, budget: Budget, settings: Settings, *, actor: Actor) -> None:
    """Under the lock: applies the budget, and records the change."""
    before = own_budget(goal.lineage)
    apply_budget(goal, budget, settings, actor=actor)
    change = {"before": before, "after": own_budget(goal.lineage)}
    record(goal.board, "goal.budget_changed", change, actor=actor, goal_id=goal.pk)


def apply_budget(goal: Goal, budget: Budget | None, settings: Settings, *, actor: Actor) -> None:
    """Under the lock. What the budget leaves out stays as it is."""
    lineage = goal.lineage
    if Right.DECIDE not in actor.ceiling and spending.raises(budget, spending.budget_of(lineage, settings)):
        raise Forbidden(_("Only a person can give a goal more than its budget, or than the organisation's default."))
    if given := budget and budget.model_dump(exclude_none=True):
        used = spending.spent(spending.runs_of_lineage(lineage.pk))
        for unit, amount in given.items():
            if amount <= getattr(used, unit):
                cause = _("The goal has used %(used)s already. Give more than that, or cancel the goal to stop it.")
                raise Invalid(f"budget.{unit}: " + cause % {"used": f"{round(getattr(used, unit), 4):,}"})
        Lineage.objects.filter(pk=lineage.pk).update(**{f"budget_{unit}": given[unit] for unit in given})
        lineage.refresh_from_db()
    counts_money = spending.budget_of(lineage, settings).usd or settings.monthly_budget_usd
    if counts_money and (model := unpriced_model(goal, settings)):
        raise Invalid(spending.price_request(model))


def own_budget(lineage: Lineage) -> dict[str, float | None]:
    return {"tokens": lineage.budget_tokens, "usd": lineage.budget_usd, "minutes": lineage.budget_minutes}


def wake(goal: Goal, round: Round, settings: Settings, *, actor: Actor) -> None:
    """Under the lock: lets a suspended round go on, or refuses if a budget still stops it."""
    if shortfall := _obstacle(goal, round, settings):
        raise Conflict(_("%(shortfall)s Raise it to go on.") % {"shortfall": shortfall})
    # The terminal that began it has gone, so a worker takes over.
    Round.objects.filter(pk=round.pk).update(state=Round.State.BLOCKED, decision=None, in_terminal=False)
    move(goal, Status.PENDING, "round.resumed", actor=actor, round=round.number)
    advance(goal.board)


def _wake_if_affordable(goal: Goal, settings: Settings, *, actor: Actor) -> None:
    suspended = goal.rounds.filter(state=Round.State.SUSPENDED).first()
    if suspended and not _obstacle(goal, suspended, settings):
        wake(goal, suspended, settings, actor=actor)


def _obstacle(goal: Goal, round: Round, settings: Settings) -> str:
    unpriced = unpriced_model(goal, settings, fallen_back=bool(round.fallbacks))
    return spending.shortfall(goal.board, goal.lineage, settings, unpriced)
