"""Fits django-allauth to a server with no open sign-up and no e-mail."""

import logging
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.http import HttpRequest, HttpResponse

from cybernetics.access import Actor
from cybernetics.actions.accounts import record_for_account
from cybernetics.models import User

logger = logging.getLogger(__name__)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """The navigation already shows who is signed in."""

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
        """allauth counts per Host header too, which the client chooses."""
        return credentials.get("username", "").lower()
