"""Fits django-allauth to a server with no open sign-up and no e-mail."""

import hashlib
import itertools
import logging
import re
from typing import Any, NoReturn

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import is_valid_path, reverse
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import Actor
from cybernetics.accounts.forms import is_reserved
from cybernetics.actions.accounts import record_for_account
from cybernetics.actions.members import accept
from cybernetics.errors import Conflict, Forbidden, Refusal
from cybernetics.models import User

logger = logging.getLogger(__name__)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """Shows no message, since the navigation already shows who is signed in."""

    def authenticate(self, request: HttpRequest, **credentials: str) -> User | None:
        if known := User.named(credentials.get("username", "")):
            credentials["username"] = known.username
        user: User | None = super().authenticate(request, **credentials)
        return user

    def post_login(self, request: HttpRequest, user: User, **kwargs: Any) -> HttpResponse:
        details = kwargs["signal_kwargs"] or {}
        method = "oidc" if "sociallogin" in details else details.get("method", "password")
        data = {"method": method, "address": self.get_client_ip(request)}
        record_for_account(user, "account.signed_in", data, actor=Actor.person(user))
        response: HttpResponse = super().post_login(request, user, **kwargs)
        return response

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # Without the name: people type their password into that field.
        logger.warning("A sign-in from %s failed.", self.get_client_ip(request))

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: str) -> str:
        """Counts failures by name alone. allauth would count by Host header too, which the client chooses."""
        return credentials.get("username", "").lower()


class SocialAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    """Single sign-on, for people who were invited or linked their account. E-mail addresses prove nothing here."""

    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        return False

    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: dict[str, Any]) -> Any:
        # A subject is unique only at its issuer: after a move to another provider, the same one is someone else.
        sociallogin.account.uid = hashlib.sha256(
            f"{settings.OIDC_ISSUER} {sociallogin.account.uid}".encode()
        ).hexdigest()
        sociallogin.user.username = str(data.get("username") or data.get("email") or "").partition("@")[0]
        return sociallogin.user

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        try:
            if sociallogin.state.get("process") == "connect" and isinstance(request.user, User):
                _link_to_account(request, sociallogin, request.user)
            elif not sociallogin.is_existing:
                _join(request, sociallogin)
        except Refusal as refusal:
            _turn_back(request, str(refusal))

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> NoReturn:
        logger.warning("Single sign-on failed: %s %s", details.get("error"), details.get("exception") or "")
        _turn_back(request, _("Signing in with %(provider)s did not finish.") % {"provider": settings.OIDC_NAME})


def _link_to_account(request: HttpRequest, login: SocialLogin, user: User) -> NoReturn:
    if not login.is_existing:
        _link(request, login, user)
    elif login.user != user:
        raise Conflict(_("That identity is linked to another account."))
    raise ImmediateHttpResponse(redirect("account"))


def _join(request: HttpRequest, login: SocialLogin) -> None:
    """Makes an account for someone who started from an invitation's page, and so is on their way back to it."""
    match = is_valid_path(login.state.get("next", ""))
    if not match or match.url_name != "invitation":
        raise Forbidden(
            _("No account here is linked to that identity. Use an invitation, or sign in and link it to your account.")
        )
    with transaction.atomic():
        login.user.username = _free_name(login.user.username)
        _link(request, login, accept(match.kwargs["key"], login.user).user)
    login.state["next"] = reverse("home")


def _link(request: HttpRequest, login: SocialLogin, user: User) -> None:
    with transaction.atomic():
        login.connect(request, user)
        record_for_account(user, "account.identity_linked", {"issuer": settings.OIDC_ISSUER}, actor=Actor.person(user))


def _free_name(wanted: str) -> str:
    stem = re.sub(r"[^\w.+-]", "", User.normalize_username(wanted))[: limits.NAME] or "user"
    names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
    return next(name for name in names if not (is_reserved(name) or User.named(name)))


def _turn_back(request: HttpRequest, cause: str) -> NoReturn:
    messages.error(request, cause)
    raise ImmediateHttpResponse(redirect("account" if request.user.is_authenticated else "account_login"))
