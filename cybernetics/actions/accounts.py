"""Changes to a person's account. An account spans organisations, so each of them records the change."""

from typing import Any

from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.utils.translation import gettext as _

from cybernetics.access import Actor, access_changed, organisations_of, require_operator
from cybernetics.actions.organisations import local_organisation
from cybernetics.audit import record
from cybernetics.errors import Conflict
from cybernetics.models import Organisation, User


def record_for_account(user: User, type: str, data: dict[str, Any], *, actor: Actor) -> None:
    with transaction.atomic():
        # Always in the same order, since each record locks a chain.
        for organisation in organisations_of(Actor.person(user)).order_by("pk"):
            record(organisation, type, data, actor=actor)


def set_password(user: User, password: str) -> None:
    """Sets the password, which ends the user's other sessions, and voids their sign-in links."""
    user.set_password(password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        record_for_account(user, "account.password_changed", {}, actor=Actor.person(user))


def unlink_identity(user: User) -> None:
    if not user.has_usable_password():
        raise Conflict(_("Set a password first, or you could not sign in again."))
    with transaction.atomic():
        deleted, _by_model = SocialAccount.objects.filter(user=user).delete()
        if deleted:
            record_for_account(user, "account.identity_unlinked", {}, actor=Actor.person(user))


def set_user_active(user: User, active: bool, *, actor: Actor) -> None:
    """A user who is turned off loses their sessions and tokens until turned on again. Their history stays.

    It is recorded in each of their organisations, or with none in the operator's own.
    """
    require_operator(actor)
    if user == actor.user and not active:
        raise Conflict("isActive: " + _("You cannot turn yourself off."))
    organisations = list(Organisation.objects.filter(memberships__user=user).order_by("pk")) or [local_organisation()]
    with transaction.atomic():
        if User.objects.filter(pk=user.pk, is_active=not active).update(is_active=active):
            change = {"user": user.username, "before": {"active": not active}, "after": {"active": active}}
            for organisation in organisations:
                record(organisation, "user.turned_on" if active else "user.turned_off", change, actor=actor)
                access_changed.send(User, boards=organisation.boards.all(), actor=actor)
