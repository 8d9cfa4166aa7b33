"""A person's own password, tokens and single sign-on identity."""

from typing import Any, cast

from allauth.decorators import rate_limit
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST

from cybernetics.access import Actor, get_organisation
from cybernetics.accounts.forms import TokenForm
from cybernetics.accounts.pages import refusal_as_message, signed_in
from cybernetics.accounts.sign_in import LINK_OPENED_AT, came_by_link
from cybernetics.actions import accounts, members
from cybernetics.models import Token, User


@require_http_methods(["GET", "POST"])
@signed_in
def account(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Shows the account, and makes a token. The token is shown in the reply, so that it is stored nowhere."""
    if request.method == "GET":
        return _page(request)
    form = TokenForm(request.POST)
    if not form.is_valid():
        return _page(request, status=422, token_form=form)
    organisation = get_organisation(actor, form.cleaned_data.pop("organisation"))
    membership = members.get_membership(organisation, _user(request).pk)
    return _page(request, secret=members.create_token(membership, actor=actor, **form.cleaned_data))


@require_POST
@signed_in
def revoke_token(request: HttpRequest, actor: Actor, token_id: int) -> HttpResponse:
    members.revoke_token(token_id, actor=actor)
    messages.success(request, _("The token is revoked."))
    return redirect("account")


@require_http_methods(["GET", "POST"])
@sensitive_post_parameters()
@signed_in
@rate_limit(action="change_password")  # type: ignore[untyped-decorator]
def change_password(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "GET":  # the address that a refused password leaves in the browser
        return redirect("account")
    form = _password_form(request, request.POST)
    if not form.is_valid():
        return _page(request, status=422, password_form=form)
    accounts.set_password(_user(request), form.cleaned_data["new_password1"])
    update_session_auth_hash(request, _user(request))
    request.session.pop(LINK_OPENED_AT, None)
    messages.success(request, _("Your password is saved. You are signed out everywhere else."))
    return redirect("account")


@require_POST
@signed_in
def unlink_identity(request: HttpRequest, actor: Actor) -> HttpResponse:
    with refusal_as_message(request):
        accounts.unlink_identity(_user(request))
    return redirect("account")


def _page(request: HttpRequest, status: int = 200, **shown: Any) -> HttpResponse:
    user = _user(request)
    context = {
        "memberships": user.memberships.select_related("organisation").order_by("organisation__slug"),
        "tokens": Token.objects.filter(membership__user=user)
        .select_related("membership__organisation")
        .order_by("-id"),
        "token_form": TokenForm(),
        "password_form": _password_form(request),
        "provider": settings.OIDC_NAME,
        "linked": SocialAccount.objects.filter(user=user).exists(),
    }
    return render(request, "accounts/account.html", context | shown, status=status)


def _password_form(request: HttpRequest, data: QueryDict | None = None) -> "SetPasswordForm[User]":
    user = _user(request)
    if user.has_usable_password() and not came_by_link(request):
        form = PasswordChangeForm(user, data)
        del form.fields["old_password"].widget.attrs["autofocus"]
        return form
    return SetPasswordForm(user, data)


def _user(request: HttpRequest) -> User:
    return cast(User, request.user)
