from typing import Any

from django.contrib import admin
from django.db import transaction
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from cybernetics.access import Actor
from cybernetics.actions.organisations import create_organisation, rename_organisation, set_roots
from cybernetics.errors import naming
from cybernetics.models import Organisation
from cybernetics.web.admin_base import ActionAdmin, ActionForm, is_operator
from cybernetics.web.forms import LinesField


class OperatorForm(ActionForm):
    roots = LinesField(
        label=_("Roots"),
        help_text=_(
            "Folders on the server that the organisation may use, one absolute path a line. Its admins can attach "
            "them as workspaces, and its members can let an agent read or write there."
        ),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["roots"] = sorted(self.instance.roots.values_list("path", flat=True))


@admin.register(Organisation)
class OrganisationAdmin(ActionAdmin):
    organisation_path = "pk"
    list_display = ["name", "slug", "granted_roots", "links"]
    search_fields = ["name", "slug"]

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        return []

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return ["name", "slug", "roots" if is_operator(request) else "granted_roots", *(["links"] if obj else [])]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["slug", "granted_roots", "links"] if obj else []

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, form=OperatorForm if is_operator(request) else ActionForm)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def history_url(self, row: Organisation) -> str:
        return reverse("audit", args=[row.slug])

    @admin.display(description=_("roots"))
    def granted_roots(self, organisation: Organisation) -> str:
        paths = format_html_join("", "<div>{}</div>", ([path] for path in organisation.root_paths()))
        return paths or str(_("None. The operator grants roots."))

    @admin.display(description=_("see also"))
    def links(self, organisation: Organisation) -> str:
        return format_html(
            '<a href="{}">{}</a> · <a href="{}">{}</a>',
            reverse("admin:cybernetics_config_change", args=[organisation.pk]),
            _("Settings"),
            reverse("organisation", args=[organisation.slug]),
            _("Members"),
        )

    @transaction.atomic
    def create(self, values: dict[str, Any], *, actor: Actor) -> Organisation:
        with naming("slug"):
            organisation = create_organisation(values["slug"], name=values["name"], actor=actor)
        self.update(organisation, {"roots": values["roots"]}, actor=actor)
        return organisation

    @transaction.atomic
    def update(self, organisation: Organisation, changes: dict[str, Any], *, actor: Actor) -> None:
        if "name" in changes:
            rename_organisation(organisation, changes["name"], actor=actor)
        if "roots" in changes:
            with naming("roots"):
                set_roots(organisation, changes["roots"], actor=actor)
