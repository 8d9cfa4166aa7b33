"""What people do to their own account. An account spans organisations, so each of them records it."""

from typing import Any

from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.utils.translation import gettext as _

from cybernetics.access import Actor, organisations_of
from cybernetics.audit import record
from cybernetics.errors import Conflict
from cybernetics.models import User


def record_for_account(user: User, type: str, data: dict[str, Any], *, actor: Actor) -> None:
    with transaction.atomic():
        # Always in the same order, since each record locks a chain.
        for organisation in organisations_of(Actor.person(user)).order_by("pk"):
            record(organisation, type, data, actor=actor)


def set_password(user: User, password: str) -> None:
    """Ends the user's other sessions, and voids their sign-in links."""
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
