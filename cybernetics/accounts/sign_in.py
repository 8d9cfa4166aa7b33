"""The ways in: a password, single sign-on, a one-time link and an invitation."""

import logging
import time
from typing import Any

from allauth.account.utils import perform_login
from allauth.account.views import LoginView
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from requests import RequestException

from cybernetics.accounts import links
from cybernetics.accounts.forms import NewUserForm
from cybernetics.accounts.pages import refused
from cybernetics.actions.members import accept, get_invitation
from cybernetics.errors import Refusal
from cybernetics.models import User

logger = logging.getLogger(__name__)

LINK_OPENED_AT = "sign_in_link_opened_at"
RESET_SECONDS = 3600


class SignInView(LoginView):  # type: ignore[misc]
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return {**super().get_context_data(**kwargs), "provider": settings.OIDC_NAME}


@require_POST
def go_to_provider(request: HttpRequest, provider_id: str) -> HttpResponse:
    try:
        response: HttpResponse = oidc.login(request, provider_id)
    except RequestException as error:
        logger.warning("The single sign-on provider cannot be reached: %s", error)
        messages.error(request, _("%(provider)s cannot be reached.") % {"provider": settings.OIDC_NAME})
        return redirect("account_login")
    return response


def sign_in(request: HttpRequest, user: User, method: str) -> HttpResponse:
    response: HttpResponse = perform_login(
        request, user, redirect_url=reverse("home"), signal_kwargs={"method": method}
    )
    return response


def came_by_link(request: HttpRequest) -> bool:
    """Whether a sign-in link was opened lately, which lets whoever lost their password set a new one."""
    return bool(time.time() - request.session.get(LINK_OPENED_AT, 0) < RESET_SECONDS)


@never_cache
@require_GET
def open_link(request: HttpRequest, key: str) -> HttpResponse:
    try:
        user = links.redeem(key)
    except Refusal as refusal:
        messages.error(request, str(refusal))
        return redirect("home" if request.user.is_authenticated else "account_login")
    response = sign_in(request, user, "link")
    request.session[LINK_OPENED_AT] = time.time()
    reason = _("That link worked only once.") if user.has_usable_password() else _("You have no password yet.")
    messages.info(request, format_html('{} <a href="{}">{}</a>', reason, reverse("account"), _("Set a password")))
    return response


@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def invitation(request: HttpRequest, key: str) -> HttpResponse:
    """Shows an invitation, and accepts it only on POST, since chat programs open links to preview them."""
    try:
        offer = get_invitation(key)
        form = NewUserForm(request.POST if request.method == "POST" else None)
        if request.method == "POST" and isinstance(request.user, User):
            accept(key, request.user)
            messages.success(request, _("You have joined %(name)s.") % {"name": offer.organisation.name})
            return redirect("home")
        if form.is_valid():
            return sign_in(request, accept(key, form.save(commit=False)).user, "invitation")
    except Refusal as refusal:
        return refused(request, refusal)
    context = {"invitation": offer, "form": form, "provider": settings.OIDC_NAME}
    return render(request, "accounts/invitation.html", context, status=422 if form.errors else 200)
