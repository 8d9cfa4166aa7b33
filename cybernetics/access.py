"""Who is acting, and what they may do."""

import hashlib
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, Self

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from cybernetics.errors import Forbidden, NotFound
from cybernetics.jobs.prepared import prepared
from cybernetics.masking import storable
from cybernetics.models import Board, Membership, Organisation, Role, Token, User


class Right(Enum):
    READ = auto()
    AUDIT = auto()
    """Read the organisation's whole audit history."""
    DRIVE = auto()
    """Use the goal tool."""
    DECIDE = auto()
    """Talk, answer, approve and confirm: what only a person may do."""
    MANAGE = auto()
    OPERATE = auto()


RIGHTS = {
    Role.REVIEWER: {Right.READ, Right.AUDIT},
    Role.MEMBER: {Right.READ, Right.DRIVE, Right.DECIDE},
    Role.ADMIN: {Right.READ, Right.AUDIT, Right.DRIVE, Right.DECIDE, Right.MANAGE},
}
AGENT_RIGHTS = {Right.READ, Right.AUDIT, Right.DRIVE}


@dataclass(frozen=True)
class Actor:
    kind: Literal["person", "token", "agent", "controller"]
    """`token` is an outside agent with an agent's token; `agent` is one of ours."""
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
        tokens = Token.objects.select_related("membership__user").filter(membership__user__is_active=True)
        token = tokens.filter(digest=token_digest(secret)).first()
        if token is None:
            return None
        user = token.membership.user
        return cls("person" if token.kind == Token.Kind.PERSON else "token", user.username, user, token)

    @property
    def is_person(self) -> bool:
        return self.kind == "person"

    @property
    def is_operator(self) -> bool:
        """A token never is: it stays inside the organisation that it was made for."""
        return self.is_person and self.token is None and (self.user is None or self.user.is_superuser)


CONTROLLER = Actor("controller", "controller")
TERMINAL = Actor("person", "operator")
"""Whoever runs a command on the server."""


def token_digest(secret: str) -> str:
    return hashlib.sha256(storable(secret).encode()).hexdigest()


def rights_of(actor: Actor, organisation_id: int) -> set[Right]:
    if actor.is_operator or actor.kind == "controller":
        return set(Right)
    if actor.kind == "agent":
        return {Right.READ, Right.DRIVE}
    if actor.token and actor.token.membership.organisation_id != organisation_id:
        return set()
    roles = _role_in(organisation_id, actor.user.pk) if actor.user else []
    rights = RIGHTS[Role(roles[0])] if roles else set()
    return rights if actor.is_person else rights & AGENT_RIGHTS


@prepared
def _role_in(organisation_id: int, user_id: int) -> QuerySet[Membership, str]:
    return Membership.objects.filter(organisation=organisation_id, user=user_id).values_list("role", flat=True)


def authorise(actor: Actor, organisation_id: int, right: Right) -> None:
    rights = rights_of(actor, organisation_id)
    if not rights:
        raise NotFound(_("Not found."))
    if right in rights:
        return
    if not actor.is_person and right not in AGENT_RIGHTS:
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


def boards_of(actor: Actor) -> QuerySet[Board]:
    return Board.objects.filter(organisation__in=organisations_of(actor)).select_related("organisation")


def get_organisation(actor: Actor, slug: str) -> Organisation:
    if organisation := organisations_of(actor).filter(slug=storable(slug)).first():
        return organisation
    raise NotFound(_("There is no organisation “%(slug)s”.") % {"slug": storable(slug)})


def get_board(actor: Actor, board_id: str) -> Board:
    if board := boards_of(actor).filter(pk=storable(board_id)).first():
        return board
    raise NotFound(_("There is no board “%(id)s”.") % {"id": storable(board_id)})
