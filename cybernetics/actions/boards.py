"""Makes and changes boards, and says who each is for. Who then sees a board is decided by `readership`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils.translation import gettext as _

from cybernetics import folders, limits
from cybernetics.access import Actor, Right, access_changed, authorise
from cybernetics.audit import changing, record
from cybernetics.errors import Conflict, Invalid, naming
from cybernetics.masking import Masker, storable
from cybernetics.models import Board, Chain, Membership, Organisation
from cybernetics.models.boards import new_board_id

MOST_MEMBERS = 1_000


def create_board(
    organisation: Organisation,
    title: str,
    *,
    actor: Actor,
    workspace: str | Path | None = None,
    is_demo: bool = False,
    board_id: str = "",
    configure: Callable[[Board], None] = lambda board: None,
) -> Board:
    """Makes a board on `workspace`, or else on a new managed folder. If `configure` refuses, nothing is made."""
    with transaction.atomic():
        authorise(actor, organisation.pk, Right.MANAGE if workspace else Right.DECIDE)
        board = Board.objects.create(
            id=board_id or new_board_id(),
            organisation=organisation,
            title=Masker.of(organisation.pk).clean(limits.required("title", title, limits.TITLE)),
            attached_folder=str(_attachable(organisation, workspace)) if workspace else "",
            is_demo=is_demo,
        )
        Chain.objects.create(id=board.chain_id)
        after = {"title": board.title, "attachedFolder": board.attached_folder or None}
        record(board, "board.created", {"after": after}, actor=actor)
        configure(board)
        board.workspace.mkdir(parents=True, exist_ok=True)
    return board


def update_board(
    board: Board,
    *,
    actor: Actor,
    title: str | None = None,
    standing_checks: list[str] | None = None,
    isolate_goals: bool | None = None,
) -> None:
    with changing(board, actor=actor, right=Right.MANAGE):
        before = _described(board)
        masker = Masker.of(board.organisation_id)
        if title is not None:
            board.title = masker.clean(limits.required("title", title, limits.TITLE))
        if standing_checks is not None:
            with naming("standingChecks"):
                board.standing_checks = masker.clean(valid_checks(standing_checks))
        if isolate_goals is not None:
            board.isolate_goals = isolate_goals
        if (after := _described(board)) != before:
            board.save()
            record(board, "board.changed", {"before": before, "after": after}, actor=actor)


def set_control_mode(board: Board, override: bool | None, *, actor: Actor) -> None:
    """Overrides the organisation's `allGoalsMode` for this board, or with None inherits it."""
    with changing(board, actor=actor, right=Right.DECIDE):
        if override != board.control_override:
            change = {"before": {"override": board.control_override}, "after": {"override": override}}
            board.control_override = override
            board.save(update_fields=["control_override"])
            record(board, "board.control_mode_changed", change, actor=actor)


def set_privacy(board: Board, *, actor: Actor, private: bool | None = None, members: list[str] | None = None) -> None:
    """Sets who sees the board. `members` replaces the list, which has no effect while the board is not private."""
    with changing(board, actor=actor, right=Right.MANAGE):
        before = {"private": board.private, "members": members_of(board)}
        if members is not None:
            board.members.set(_memberships(board, members))
        if private is not None:
            board.private = private
            board.save(update_fields=["private"])
        after = {"private": board.private, "members": members_of(board)}
        if after != before:
            record(board, "board.access_changed", {"before": before, "after": after}, actor=actor)
            access_changed.send(Board, boards=Board.objects.filter(pk=board.pk), actor=actor)


def members_of(board: Board) -> list[str]:
    return sorted(board.members.values_list("user__username", flat=True))


def valid_checks(commands: list[str]) -> list[str]:
    limits.within("checks", commands, limits.LIST_ITEMS)
    return list(dict.fromkeys(limits.required("check", command, limits.COMMAND) for command in commands))


def _described(board: Board) -> dict[str, Any]:
    return {"title": board.title, "standingChecks": board.standing_checks, "isolateGoals": board.isolate_goals}


def _attachable(organisation: Organisation, given: str | Path) -> Path:
    folder = folders.existing_folder(folders.within_roots(organisation, given))
    if organisation.is_local:
        return folder
    if settings.HOME.is_relative_to(folder):
        raise Invalid(_("“%(path)s” holds the server's data directory.") % {"path": given})
    # The rule spans organisations, so all who attach a folder queue on one row.
    Organisation.objects.select_for_update(no_key=True).order_by("pk").first()
    if any(folders.overlap(folder, other) for other in folders.attached_workspaces()):
        raise Conflict(_("“%(path)s” overlaps the workspace of another board.") % {"path": given})
    return folder


def _memberships(board: Board, usernames: list[str]) -> list[Membership]:
    limits.within("members", usernames, MOST_MEMBERS)
    wanted = set(map(storable, usernames))
    found = list(board.organisation.memberships.filter(user__username__in=wanted).select_related("user"))
    if unknown := wanted - {each.user.username for each in found}:
        refusal = _("members: “%(name)s” is not in this organisation. Invite them first.")
        raise Invalid(refusal % {"name": min(unknown)[: limits.TITLE]})
    return found
