"""One-time sign-in links, and the first user, who gets one."""

from datetime import timedelta

from django.core import signing
from django.db import IntegrityError, transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac
from django.utils.translation import gettext as _

from cybernetics.access import TERMINAL
from cybernetics.actions.accounts import record_for_account
from cybernetics.actions.members import add_member
from cybernetics.actions.organisations import create_organisation
from cybernetics.audit import record
from cybernetics.errors import NotFound
from cybernetics.masking import storable
from cybernetics.models import Organisation, Role, User

LIFETIME = timedelta(hours=24)
SALT = "cybernetics.sign-in-link"
FIRST_USER = "operator"
FIRST_ORGANISATION = "main"


def sign_in_path(user: User) -> str:
    """Returns a link that works until it expires, or the user signs in by any means or changes their password."""
    user.refresh_from_db(fields=["last_login", "password"])
    return reverse("sign_in_link", args=[signing.TimestampSigner(salt=SALT).sign(f"{user.pk}-{_state(user)}")])


def issue_link(username: str) -> str:
    """Returns the path of a sign-in link for the user. Its holder can act as them, so making one is recorded."""
    user = User.named(storable(username))
    if user is None or not user.is_active:
        raise NotFound(_("There is no active user “%(name)s”.") % {"name": storable(username)})
    record_for_account(user, "account.link_issued", {"user": user.username}, actor=TERMINAL)
    return sign_in_path(user)


def redeem(key: str) -> User:
    """Uses the link up, and returns its user."""
    spent = NotFound(_("This sign-in link has been used or has expired. The server's operator can make a new one."))
    try:
        user_id, state = signing.TimestampSigner(salt=SALT).unsign(key, max_age=LIFETIME).split("-")
    except signing.BadSignature:
        raise spent from None
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None or not constant_time_compare(state, _state(user)):
        raise spent
    # Of two browsers that open it at once, only one finds the row unchanged.
    if not User.objects.filter(pk=user.pk, last_login=user.last_login).update(last_login=timezone.now()):
        raise spent
    return user


def ensure_operator() -> User | None:
    """On a server with no user yet, creates an operator who is the admin of a first organisation."""
    try:
        with transaction.atomic():
            if User.objects.exists():
                return None
            operator = User.objects.create_superuser(FIRST_USER)
            organisation = Organisation.objects.exclude(slug=Organisation.LOCAL_SLUG).first() or create_organisation(
                FIRST_ORGANISATION, actor=TERMINAL, name="Main"
            )
            record(organisation, "operator.created", {"after": {"user": operator.username}}, actor=TERMINAL)
            add_member(organisation, operator.username, Role.ADMIN, actor=TERMINAL)
            return operator
    except IntegrityError:
        # Another server, starting at the same moment, took the name.
        return None


def _state(user: User) -> str:
    return salted_hmac(SALT, f"{user.password} {user.last_login}", algorithm="sha256").hexdigest()[:16]
