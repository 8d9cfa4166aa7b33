from django.db.models import F
from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right
from cybernetics.errors import Conflict
from goals.actions import changes
from goals.actions.state import changing_goal
from goals.models import Round, WorkspaceChange
from goals.reverting import has_changes, not_undone, without


def undo_round(round: Round, *, actor: Actor) -> list[str]:
    """Reverts one round's changes and keeps all later edits, or refuses if they conflict. Names what it leaves."""
    goal = round.goal
    with changing_goal(goal, actor=actor, right=Right.DECIDE):
        round.refresh_from_db()
        if round.state != Round.State.SETTLED:
            raise Conflict(_("This round is still open. Cancel the goal first."))
        if not has_changes(round):
            raise Conflict(_("This round has no recorded changes to undo."))
        if round.undos.filter(state=WorkspaceChange.State.DONE).exists():
            raise Conflict(_("This round is already undone."))
        if goal.board.changes.filter(goal__lineage=goal.lineage, state=WorkspaceChange.State.PENDING).exists():
            raise Conflict(_("This goal's files are being changed. Try again."))
        copy, warnings = _copy_with_its_changes(round), not_undone(round)
        turn = changes.take_turn(
            goal.board, WorkspaceChange.Kind.UNDO, actor=actor, copy=copy, goal=goal, round=round, warnings=warnings
        )
    conflict = _("The undo conflicts with later edits in: %(paths)s. Nothing changed.")
    changes.apply(turn, lambda store, files: without(round, files, store), conflict, actor=actor)
    return warnings


def _copy_with_its_changes(round: Round) -> str:
    """Nothing if they are in the workspace, as they are once the copy has been merged."""
    if round.copy in ("", round.goal.lineage.copy):
        return round.copy
    confirmed = round.board.rounds.filter(goal__confirmed_at__isnull=False, number=F("goal__round_number"))
    if not confirmed.filter(copy=round.copy).exists():
        raise Conflict(_("This round's copy was discarded, so its changes never reached the workspace."))
    return ""
