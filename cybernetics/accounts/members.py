"""An organisation's members and invitations."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_POST

from cybernetics.access import Actor, Right, authorise, get_organisation
from cybernetics.accounts.forms import InvitationForm, RoleForm
from cybernetics.accounts.pages import public_link, refusal_as_message, render_tab, signed_in
from cybernetics.actions import members
from cybernetics.errors import Invalid
from cybernetics.models import Role


@require_http_methods(["GET", "POST"])
@signed_in
def overview(request: HttpRequest, actor: Actor, slug: str) -> HttpResponse:
    """Lists the members, and makes an invitation. Its link is shown in the reply, so that it is stored nowhere."""
    organisation, link = get_organisation(actor, slug), ""
    form = InvitationForm()
    if request.method == "POST":
        authorise(actor, organisation.pk, Right.MANAGE)
        form = InvitationForm(request.POST)
        if form.is_valid():
            with refusal_as_message(request):
                key = members.invite(organisation, actor=actor, **form.cleaned_data)
                link, form = public_link(request, reverse("invitation", args=[key])), InvitationForm()
    context = {
        "memberships": organisation.memberships.select_related("user").order_by("user__username"),
        "invitations": organisation.invitations.select_related("created_by").filter(expires_at__gt=timezone.now()),
        "roles": Role.choices,
        "form": form,
        "link": link,
    }
    return render_tab(request, actor, organisation, "accounts/members.html", context, 422 if form.errors else 200)


@require_POST
@signed_in
def change_role(request: HttpRequest, actor: Actor, slug: str, user_id: int) -> HttpResponse:
    organisation = get_organisation(actor, slug)
    form = RoleForm(request.POST)
    if not form.is_valid():
        raise Invalid(_("A role is admin, member or reviewer."))
    with refusal_as_message(request):
        members.set_role(organisation, user_id, form.cleaned_data["role"], actor=actor)
        messages.success(request, _("The role is saved."))
    return redirect("organisation", slug)


@require_http_methods(["GET", "POST"])
@signed_in
def remove(request: HttpRequest, actor: Actor, slug: str, user_id: int) -> HttpResponse:
    organisation = get_organisation(actor, slug)
    authorise(actor, organisation.pk, Right.MANAGE)
    membership = members.get_membership(organisation, user_id)
    if request.method == "GET":
        return render_tab(request, actor, organisation, "accounts/remove.html", {"membership": membership})
    with refusal_as_message(request):
        members.remove_member(organisation, user_id, actor=actor)
        messages.success(request, _("%(name)s is no longer a member.") % {"name": membership.user.username})
        if membership.user == actor.user:
            return redirect("home")
    return redirect("organisation", slug)


@require_POST
@signed_in
def revoke_invitation(request: HttpRequest, actor: Actor, slug: str, invitation_id: int) -> HttpResponse:
    with refusal_as_message(request):
        members.revoke_invitation(get_organisation(actor, slug), invitation_id, actor=actor)
        messages.success(request, _("The invitation is revoked."))
    return redirect("organisation", slug)
