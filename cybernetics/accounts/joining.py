"""The page behind an invitation link."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from cybernetics.accounts.forms import NewUserForm
from cybernetics.accounts.pages import refused
from cybernetics.accounts.signing_in import sign_in
from cybernetics.actions.invitations import accept, get_invitation
from cybernetics.errors import Refusal
from cybernetics.models import User


@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def invitation(request: HttpRequest, key: str) -> HttpResponse:
    """Opening it changes nothing, since chat programs open links to preview them."""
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
