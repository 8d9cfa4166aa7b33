from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from cybernetics.access import Actor
from cybernetics.actions.users import set_user_active
from cybernetics.models import Organisation, User
from cybernetics.web.admin_base import ActionAdmin, ActionForm, is_operator


class UserForm(ActionForm):
    is_active = forms.BooleanField(
        label=_("Turned on"),
        required=False,
        help_text=_("A user who is turned off cannot sign in, and their tokens stop working. Their history stays."),
    )


@admin.register(User)
class UserAdmin(ActionAdmin):
    """The operator's alone, since a user may belong to several organisations."""

    form = UserForm
    fields = ["username", "email", "organisations", "operator", "last_login", "is_active"]
    readonly_fields = ["username", "email", "organisations", "operator", "last_login"]
    list_display = ["username", "organisations", "operator", "is_active", "last_login"]
    search_fields = ["username", "email"]
    ordering = ["username"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        users = User.objects.all() if is_operator(request) else User.objects.none()
        return users.prefetch_related("memberships__organisation")

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        return ["is_active"]

    def _for_the_operator(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    has_module_permission = has_view_permission = has_change_permission = _for_the_operator

    def history_url(self, row: User) -> str:
        membership = row.memberships.first()
        return reverse("audit", args=[membership.organisation.slug if membership else Organisation.LOCAL_SLUG])

    @admin.display(description=_("organisations"))
    def organisations(self, user: User) -> str:
        return ", ".join(f"{each.organisation} ({each.get_role_display()})" for each in user.memberships.all())

    @admin.display(description=_("operator"), boolean=True, ordering="is_superuser")
    def operator(self, user: User) -> bool:
        return user.is_superuser

    def update(self, user: User, changes: dict[str, Any], *, actor: Actor) -> None:
        set_user_active(user, changes["is_active"], actor=actor)
