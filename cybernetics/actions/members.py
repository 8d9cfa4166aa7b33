"""Who belongs to an organisation: its invitations, its members and their tokens."""

import secrets
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import Actor, Right, access_changed, manages, token_digest
from cybernetics.audit import changing, locked, record
from cybernetics.errors import Conflict, Forbidden, Invalid, NotFound
from cybernetics.masking import storable
from cybernetics.models import Invitation, Membership, Organisation, Role, Token, User

LONGEST_DAYS = 30


def invite(organisation: Organisation, role: Role, *, actor: Actor, days: int = 7, note: str = "") -> str:
    """Returns the link's key, which cannot be had again."""
    with changing(organisation, actor=actor, right=Right.MANAGE):
        if organisation.is_local:
            raise Conflict(_("The organisation of terminal runs can use any folder, so nobody can be invited to it."))
        if not 1 <= days <= LONGEST_DAYS:
            raise Invalid(_("An invitation lasts from 1 to %(days)s days.") % {"days": LONGEST_DAYS})
        limits.within("note", note, limits.NAME)
        key = secrets.token_urlsafe(32)
        invitation = Invitation.objects.create(
            organisation=organisation,
            role=role,
            note=storable(note),
            digest=token_digest(key),
            created_by=actor.user,
            expires_at=timezone.now() + timedelta(days=days),
        )
        record(organisation, "invitation.created", {"after": _offer(invitation)}, actor=actor)
    return key


def revoke_invitation(organisation: Organisation, invitation_id: int, *, actor: Actor) -> None:
    with changing(organisation, actor=actor, right=Right.MANAGE):
        invitation = organisation.invitations.filter(pk=invitation_id).first()
        if invitation is None:
            raise Conflict(_("That invitation has been used or revoked already."))
        record(organisation, "invitation.revoked", {"before": _offer(invitation)}, actor=actor)
        invitation.delete()


def get_invitation(key: str) -> Invitation:
    """Returns the invitation, unless it has expired or whoever made it is no longer an admin."""
    unexpired = Invitation.objects.select_related("organisation", "created_by").filter(expires_at__gt=timezone.now())
    if invitation := unexpired.filter(digest=token_digest(key)).first():
        maker = invitation.created_by
        if maker is None or manages(maker, invitation.organisation_id):
            return invitation
    raise NotFound(_("This invitation has been used, revoked or has expired. Ask an admin for a new one."))


def accept(key: str, user: User) -> Membership:
    """Makes the user a member, and uses the invitation up. A `user` who is not saved yet is created."""
    organisation = get_invitation(key).organisation
    with locked(organisation):
        invitation = get_invitation(key)
        if user.pk is None:
            try:
                user.save()
            except IntegrityError:
                raise Conflict(_("The name “%(name)s” is taken.") % {"name": user.username}) from None
        membership = _join(organisation, user, Role(invitation.role), Actor.person(user), invitationId=invitation.pk)
        invitation.delete()
    return membership


def add_member(organisation: Organisation, username: str, role: Role, *, actor: Actor) -> Membership:
    """Makes the user of that name a member. One who does not exist yet is created, with no password."""
    with changing(organisation, actor=actor, right=Right.OPERATE):
        try:
            User._meta.get_field("username").clean(username, None)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from None
        user = User.named(username) or User.objects.create_user(username)
        return _join(organisation, user, role, actor)


def create_token(
    membership: Membership, kind: Token.Kind, *, actor: Actor, name: str = "", days: int | None = None
) -> str:
    """Returns the secret, which cannot be had again. The token ends after `days`, or with None never."""
    with changing(membership.organisation, actor=actor, right=Right.READ):
        if not (actor.is_operator or (actor.is_person and actor.user == membership.user)):
            raise Forbidden(_("You can only make tokens for yourself."))
        limits.within("name", name, limits.NAME)
        if days is not None and not 1 <= days <= limits.TOKEN_DAYS:
            raise Invalid(_("A token can last from 1 to %(most)s days, or have no end.") % {"most": limits.TOKEN_DAYS})
        secret = f"cyb_{secrets.token_urlsafe(32)}"
        token = Token.objects.create(
            membership=membership,
            kind=kind,
            name=storable(name),
            prefix=secret[:12],
            digest=token_digest(secret),
            expires_at=timezone.now() + timedelta(days=days) if days else None,
        )
        record(membership.organisation, "token.created", {"after": _described(token)}, actor=actor)
    return secret


def revoke_token(token_id: int, *, actor: Actor) -> None:
    own = Token.objects.filter(pk=token_id, membership__user=actor.user)
    missing = NotFound(_("You have no such token. It may be revoked already."))
    token = own.select_related("membership__organisation").first()
    if token is None or not actor.is_person:
        raise missing
    with changing(token.membership.organisation, actor=actor, right=Right.READ):
        deleted, _by_model = own.delete()
        if not deleted:
            raise missing
        record(token.membership.organisation, "token.revoked", {"before": _described(token)}, actor=actor)


def get_membership(organisation: Organisation, user_id: int) -> Membership:
    if membership := organisation.memberships.select_related("user").filter(user__pk=user_id).first():
        return membership
    raise NotFound(_("There is no such member."))


def set_role(organisation: Organisation, user_id: int, role: Role, *, actor: Actor) -> None:
    with changing(organisation, actor=actor, right=Right.MANAGE):
        membership = get_membership(organisation, user_id)
        if membership.role == role:
            return
        _step_down(membership, actor)
        change = {"before": {"role": membership.role}, "after": {"role": role}}
        membership.role = role
        membership.save(update_fields=["role"])
        who = {"user": membership.user.username, "userId": user_id}
        record(organisation, "member.role_changed", who | change, actor=actor)
        access_changed.send(Membership, boards=organisation.boards.all(), actor=actor)


def remove_member(organisation: Organisation, user_id: int, *, actor: Actor) -> None:
    """Removes the member with their tokens. Their open sockets close on the event."""
    with changing(organisation, actor=actor, right=Right.MANAGE):
        membership = get_membership(organisation, user_id)
        _step_down(membership, actor)
        tokens = list(membership.tokens.values_list("prefix", flat=True))
        before = {"user": membership.user.username, "role": membership.role, "tokens": tokens}
        membership.delete()
        record(organisation, "member.removed", {"userId": user_id, "before": before}, actor=actor)
        access_changed.send(Membership, boards=organisation.boards.all(), actor=actor)


def _join(organisation: Organisation, user: User, role: Role, actor: Actor, **more: int) -> Membership:
    if organisation.memberships.filter(user=user).exists():
        raise Conflict(_("%(name)s is a member already.") % {"name": user.username})
    record(organisation, "member.added", {**more, "after": {"user": user.username, "role": role}}, actor=actor)
    return Membership.objects.create(organisation=organisation, user=user, role=role)


def _step_down(membership: Membership, actor: Actor) -> None:
    """Refuses to take away the last admin, and revokes the invitations with which this one could come back."""
    organisation = membership.organisation
    admins = organisation.memberships.filter(role=Role.ADMIN, user__is_active=True)
    if membership.role == Role.ADMIN and not admins.exclude(pk=membership.pk).exists():
        raise Conflict(
            _("%(name)s is the last admin. Make someone else an admin first.") % {"name": membership.user.username}
        )
    for invitation in organisation.invitations.filter(created_by=membership.user):
        revoke_invitation(organisation, invitation.pk, actor=actor)


def _described(token: Token) -> dict[str, str]:
    described = {"user": token.membership.user.username, "kind": token.kind, "name": token.name, "prefix": token.prefix}
    if token.expires_at:
        described["expiresAt"] = token.expires_at.isoformat()
    return described


def _offer(invitation: Invitation) -> dict[str, Any]:
    return {"id": invitation.pk, "role": invitation.role, "note": invitation.note, "expiresAt": invitation.expires_at}
