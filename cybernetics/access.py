"""Who is acting, what they may do, and which boards they see."""

import hashlib
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, Self

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.dispatch import Signal
from django.utils.translation import gettext as _

from cybernetics.errors import Forbidden, NotFound
from cybernetics.masking import storable
from cybernetics.models import Board, Membership, Organisation, Role, Token, User


class Right(Enum):
    READ = auto()
    AUDIT = auto()
    """Read the organisation's whole audit history."""
    READ_HIDDEN = auto()
    """Read hidden checks and their results."""
    DRIVE = auto()
    """Use the goal tool."""
    INITIATE = auto()
    """Revise a goal, and start any number of them, without being asked to."""
    DIRECT = auto()
    """Say what is measured, resume a goal that waits for a person, and redirect one while it keeps its grants."""
    ANSWER = auto()
    """Settle what a goal asks of a person: answer it, allow its changes to tests or its old failures, confirm it."""
    DECIDE = auto()
    """Talk, approve, drop a check and raise a budget: what only a person on the board may do."""
    MANAGE = auto()
    OPERATE = auto()


# Who may do what. An actor has the rights that are in both the row of its kind and the row of its role.
BY_KIND = {
    "person": {*Right},
    "controller": {*Right},
    "token": {Right.READ, Right.AUDIT, Right.DRIVE, Right.INITIATE},
    "agent": {Right.READ, Right.DRIVE},
    "prompted agent": {Right.READ, Right.DRIVE, Right.INITIATE, Right.DIRECT},
    "forge": {Right.READ, Right.DRIVE, Right.INITIATE, Right.DIRECT, Right.ANSWER},
    "routine": {Right.READ, Right.DRIVE, Right.INITIATE, Right.DECIDE},
    "standing": {Right.READ, Right.ANSWER},
}
BY_ROLE = {
    Role.REVIEWER: {Right.READ, Right.READ_HIDDEN, Right.AUDIT},
    Role.MEMBER: {*Right} - {Right.AUDIT, Right.MANAGE, Right.OPERATE},
    Role.ADMIN: {*Right} - {Right.OPERATE},
}
SEE_PRIVATE_BOARDS = (Role.ADMIN, Role.REVIEWER)

access_changed = Signal()
"""Someone may have lost a right on some `boards`. Sent in the transaction of the `actor`'s change."""
board_reached = Signal()
"""A token was authorised on the `board`."""


@dataclass(frozen=True)
class Actor:
    kind: Literal["person", "token", "agent", "controller", "forge", "routine", "standing"]
    """`token` is an outside agent with an agent's token, `agent` one of ours, `forge` a repository's writer.

    `routine` starts the goal that the person of this name set up, with what only a person may give a goal.
    `standing` confirms a goal, by the standing decision of the admin of this name.
    """
    name: str
    user: User | None = None
    """For the session agent: the person whose message it is acting on, if any."""
    token: Token | None = None
    message_id: int | None = None
    """That person's message."""

    @classmethod
    def person(cls, user: User) -> Self:
        return cls("person", user.username, user)

    @classmethod
    def bearing(cls, secret: str) -> Self | None:
        live = Token.objects.filter(membership__user__is_active=True).select_related("membership__user")
        token = live.filter(digest=token_digest(secret)).first()
        if token is None or token.has_ended:
            return None
        user = token.membership.user
        return cls("person" if token.kind == Token.Kind.PERSON else "token", user.username, user, token)

    @property
    def ceiling(self) -> set[Right]:
        """The most that this kind of actor may do, whatever its role."""
        return BY_KIND["prompted agent" if self.message_id else self.kind]

    @property
    def is_person(self) -> bool:
        return self.kind == "person"

    @property
    def is_operator(self) -> bool:
        """Whether this is a superuser or the terminal. A token never is: it stays inside its organisation."""
        return self.is_person and self.token is None and (self.user is None or self.user.is_superuser)


CONTROLLER = Actor("controller", "controller")
TERMINAL = Actor("person", "operator")
"""Whoever runs a command on the server."""


def token_digest(secret: str) -> str:
    return hashlib.sha256(storable(secret).encode()).hexdigest()


def rights_of(actor: Actor, where: Board | int) -> set[Right]:
    """Returns what the actor may do on a board, or in the organisation with that id. Empty if it has no access."""
    if actor.is_operator or actor.kind in ("controller", "agent", "forge", "routine", "standing"):
        return {*actor.ceiling}
    organisation_id = where.organisation_id if isinstance(where, Board) else where
    if not actor.user or (actor.token and actor.token.membership.organisation_id != organisation_id):
        return set()
    rows: QuerySet[Any] = Membership.objects.filter(organisation=organisation_id, user=actor.user)
    if isinstance(where, Board):
        boards: Any = readership()  # mypy cannot follow annotations out of a function
        rows = boards.filter(pk=where.pk, reader=actor.user.pk)
    role = rows.values_list("role", flat=True).first()
    return BY_ROLE[Role(role)] & actor.ceiling if role else set()


def manages(user: User, where: Board | int) -> bool:
    return user.is_active and Right.MANAGE in rights_of(Actor.person(user), where)


def require_operator(actor: Actor) -> None:
    if not actor.is_operator:
        raise Forbidden(_("Only the server's operator can do this."))


def roles_with(right: Right) -> list[Role]:
    return [role for role, rights in BY_ROLE.items() if right in rights]


def authorise(actor: Actor, where: Board | int, right: Right) -> None:
    rights = rights_of(actor, where)
    if not rights:
        raise NotFound(_("Not found."))
    if right in rights:
        if actor.token and isinstance(where, Board):
            board_reached.send(Board, board=where)
        return
    if right not in actor.ceiling:
        raise Forbidden(_("Only a person can do this, not an agent or an agent's token."))
    if right is Right.OPERATE:
        raise Forbidden(_("Only the server's operator can do this."))
    if right is Right.MANAGE:
        raise Forbidden(_("Only an admin of the organisation can do this."))
    if right is Right.AUDIT:
        raise Forbidden(_("Only reviewers and admins can read the audit history."))
    raise Forbidden(_("A reviewer can read everything, but change nothing."))


def organisations_of(actor: Actor) -> QuerySet[Organisation]:
    if actor.is_operator:
        return Organisation.objects.all()
    if actor.token:
        return Organisation.objects.filter(pk=actor.token.membership.organisation_id)
    return Organisation.objects.filter(memberships__user=actor.user)


def readership() -> QuerySet[Board]:
    """The one rule of who sees which board: a row for each board and `reader`, with their `role`."""
    rows = Board.objects.annotate(
        reader=F("organisation__memberships__user"), role=F("organisation__memberships__role")
    )
    listed = Board.members.through.objects.filter(board=OuterRef("pk"), membership__user=OuterRef("reader"))
    return rows.filter(Q(private=False) | Q(role__in=SEE_PRIVATE_BOARDS) | Exists(listed))


def people_with(right: Right, board: Board) -> QuerySet[User]:
    """Returns the users who see this board, and whose role gives them the right."""
    rows: Any = readership()
    return User.objects.filter(pk__in=rows.filter(pk=board.pk, role__in=roles_with(right)).values("reader"))


def boards_of(actor: Actor, right: Right = Right.READ) -> QuerySet[Board]:
    """The boards that the actor sees, and where its role has the right. The operator sees all."""
    boards = Board.objects.all()
    if not actor.is_operator:
        boards = readership().filter(Q(reader=actor.user and actor.user.pk, role__in=roles_with(right)))
    if actor.token:
        boards = boards.filter(organisation=actor.token.membership.organisation_id)
    return boards.select_related("organisation")


def get_organisation(actor: Actor, slug: str) -> Organisation:
    if organisation := organisations_of(actor).filter(slug=storable(slug)).first():
        return organisation
    raise NotFound(_("There is no organisation “%(slug)s”.") % {"slug": storable(slug)})


def get_board(actor: Actor, board_id: str) -> Board:
    board = Board.objects.filter(pk=storable(board_id)).select_related("organisation").first()
    if board and rights_of(actor, board):
        return board
    raise NotFound(_("There is no board “%(id)s”.") % {"id": storable(board_id)})
