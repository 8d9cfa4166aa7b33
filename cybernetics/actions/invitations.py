import secrets
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import Actor, Right, rights_of, token_digest
from cybernetics.audit import changing, locked, record
from cybernetics.errors import Conflict, Invalid, NotFound
from cybernetics.masking import storable
from cybernetics.models import Invitation, Membership, Organisation, Role, User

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
        record(organisation, "invitation.created", {"after": _described(invitation)}, actor=actor)
    return key


def revoke_invitation(organisation: Organisation, invitation_id: int, *, actor: Actor) -> None:
    with changing(organisation, actor=actor, right=Right.MANAGE):
        invitation = organisation.invitations.filter(pk=invitation_id).first()
        if invitation is None:
            raise Conflict(_("That invitation has been used or revoked already."))
        record(organisation, "invitation.revoked", {"before": _described(invitation)}, actor=actor)
        invitation.delete()


def get_invitation(key: str) -> Invitation:
    unexpired = Invitation.objects.select_related("organisation", "created_by").filter(expires_at__gt=timezone.now())
    invitation = unexpired.filter(digest=token_digest(key)).first()
    if invitation is None or not _maker_still_manages(invitation):
        raise NotFound(_("This invitation has been used, revoked or has expired. Ask an admin for a new one."))
    return invitation


def accept(key: str, user: User) -> Membership:
    """A `user` who is not saved yet is created."""
    organisation = get_invitation(key).organisation
    with locked(organisation):
        invitation = get_invitation(key)
        if user.pk is None:
            _create(user)
        elif organisation.memberships.filter(user=user).exists():
            raise Conflict(_("%(name)s is a member already.") % {"name": user.username})
        membership = Membership.objects.create(organisation=organisation, user=user, role=invitation.role)
        data = {"invitationId": invitation.pk, "after": {"user": user.username, "role": invitation.role}}
        record(organisation, "member.added", data, actor=Actor.person(user))
        invitation.delete()
    return membership


def _create(user: User) -> None:
    try:
        with transaction.atomic():
            user.save()
    except IntegrityError:
        raise Conflict(_("The name “%(name)s” is taken.") % {"name": user.username}) from None


def _maker_still_manages(invitation: Invitation) -> bool:
    maker = invitation.created_by
    return not maker or (maker.is_active and Right.MANAGE in rights_of(Actor.person(maker), invitation.organisation_id))


def _described(invitation: Invitation) -> dict[str, Any]:
    return {"id": invitation.pk, "role": invitation.role, "note": invitation.note, "expiresAt": invitation.expires_at}
