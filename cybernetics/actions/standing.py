"""An admin's standing decision that a board confirms goals by itself. `goals.auto_confirm` carries it out."""

from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics.access import CONTROLLER, Actor, Right, manages
from cybernetics.audit import changing, record
from cybernetics.errors import Invalid
from cybernetics.models import Board, User


def set_auto_confirm(board: Board, level: str, *, actor: Actor) -> None:
    """Sets the proof level at which goals that are met from now on are confirmed. An empty level ends that."""
    with changing(board, actor=actor, right=Right.MANAGE):
        if level not in ("", *Board.AutoConfirm.values):
            raise Invalid(_("autoConfirm: give examined, tested, held-out or null."))
        if level != board.auto_confirm:
            _set(board, level, actor.user if level else None, "board.auto_confirm_changed", actor)


def stands(board: Board) -> bool:
    """Whether the admin who turned auto-confirm on could still do so. The decision lasts only that long."""
    return bool(board.auto_confirm_by and manages(board.auto_confirm_by, board))


def end_if_lapsed(board: Board) -> User | None:
    """Under the lock. Ends a decision that no longer stands, and returns whose it was. Otherwise returns None."""
    board.refresh_from_db()
    if not board.auto_confirm or stands(board):
        return None
    admin = board.auto_confirm_by
    _set(board, "", None, "board.auto_confirm_lapsed", CONTROLLER)
    return admin


def _set(board: Board, level: str, admin: User | None, event: str, actor: Actor) -> None:
    before = _described(board)
    board.auto_confirm, board.auto_confirm_by = level, admin
    board.auto_confirm_since = timezone.now() if level else None
    board.save(update_fields=["auto_confirm", "auto_confirm_by", "auto_confirm_since"])
    record(board, event, {"before": before, "after": _described(board)}, actor=actor)


def _described(board: Board) -> dict[str, str | None]:
    admin = board.auto_confirm_by
    return {"autoConfirm": board.auto_confirm or None, "decidedBy": admin.username if admin else None}
