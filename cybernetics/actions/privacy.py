"""Who a board is for. The rule that follows from it is `readership`."""

from typing import Any

from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import Actor, Right, access_changed
from cybernetics.audit import changing, record
from cybernetics.errors import Invalid
from cybernetics.masking import storable
from cybernetics.models import Board, Membership

MOST_MEMBERS = 1_000


def set_privacy(board: Board, *, actor: Actor, private: bool | None = None, members: list[str] | None = None) -> None:
    """`members` replaces the list, which is kept, with no effect, while the board is not private."""
    with changing(board, actor=actor, right=Right.MANAGE):
        before = _described(board)
        if members is not None:
            board.members.set(_memberships(board, members))
        if private is not None:
            board.private = private
            board.save(update_fields=["private"])
        if (after := _described(board)) != before:
            record(board, "board.access_changed", {"before": before, "after": after}, actor=actor)
            access_changed.send(Board, boards=Board.objects.filter(pk=board.pk), actor=actor)


def members_of(board: Board) -> list[str]:
    return sorted(board.members.values_list("user__username", flat=True))


def _memberships(board: Board, usernames: list[str]) -> list[Membership]:
    limits.within("members", usernames, MOST_MEMBERS)
    wanted = set(map(storable, usernames))
    found = list(board.organisation.memberships.filter(user__username__in=wanted).select_related("user"))
    if unknown := wanted - {each.user.username for each in found}:
        refusal = _("members: “%(name)s” is not in this organisation. Invite them first.")
        raise Invalid(refusal % {"name": min(unknown)[: limits.TITLE]})
    return found


def _described(board: Board) -> dict[str, Any]:
    return {"private": board.private, "members": members_of(board)}
