from typing import Any

from django.contrib import admin
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from cybernetics import llm
from cybernetics.access import Actor
from cybernetics.actions.config import update_settings
from cybernetics.admin import listed_models
from cybernetics.audit.log import locked
from cybernetics.config import Settings, settings_of, stored_values
from cybernetics.errors import Conflict, describe
from cybernetics.models import Config, ModelRole
from cybernetics.providers import Catalogue
from cybernetics.web.admin_base import ActionAdmin
from cybernetics.web.admin_rows import NamedRows, RowsInline
from gate import policy
from gate.admin.card.forms import RoleForm, SettingsForm, known_tools
from gate.mcp.tools import closed_to_the_session_agent
from gate.setting_labels import GATE, SECTIONS
from gate.unknown_names import settings_warnings

PREVIEWED = [to_camel(name) for name in (*GATE.settings, "tool_name")]


class RoleInline(RowsInline):
    model = ModelRole
    form = RoleForm


@admin.register(Config)
class SettingsAdmin(ActionAdmin):
    form = SettingsForm
    inlines = [RoleInline]
    fieldsets = [
        (
            section.title,
            {
                "fields": [*section.settings, *(["gate_preview"] if section is GATE else [])],
                "description": section.description,
                "classes": [section.anchor],
            },
        )
        for section in SECTIONS
    ]
    readonly_fields = ["gate_preview"]
    list_display = ["organisation"]
    search_fields = ["organisation__name", "organisation__slug"]
    ordering = ["organisation__slug"]
    filters_by_organisation = False

    class Media:
        js = ["gate/card.js"]

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("<int:pk>/preview/", guarded(require_POST(self.preview_view)), name="cybernetics_config_preview"),
            path("<int:pk>/models/", guarded(self.models_view), name="cybernetics_config_models"),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Most admins have one organisation, and go straight to its card."""
        first_two = self.get_queryset(request)[:2]
        if len(first_two) == 1:
            return redirect("admin:cybernetics_config_change", first_two[0].pk)
        return super().changelist_view(request, extra_context)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        pk = context["original"].pk
        catalogue = Catalogue(pk, settings_of(pk))
        context |= {
            "title": _("Settings"),
            "sections": SECTIONS,
            "providers": sorted(catalogue.endpoints),
            "problem": catalogue.problem(),
            "warnings": settings_warnings(pk, catalogue.settings),
        }
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description=_("Preview"))
    def gate_preview(self, config: Config) -> str:
        return format_html('<div id="gate-preview" role="status">{}</div>', preview(config.pk, settings_of(config.pk)))

    def preview_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        """Shows the gate as it would be if the posted form were saved."""
        config = self.get_object(request, str(pk))
        form = self.get_form(request, config, change=True)(request.POST, instance=config)
        form.full_clean()
        wanted = stored_values(pk) | form.changes
        try:
            settings = Settings.model_validate({key: wanted[key] for key in PREVIEWED if wanted.get(key) is not None})
        except ValidationError as error:
            return HttpResponse(format_html('<p class="warning">{}</p>', describe(error.errors())))
        return HttpResponse(preview(pk, settings))

    def models_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        """One provider's models. The page asks after it has loaded, so a slow provider cannot hold it up."""
        config = self.get_object(request, str(pk))
        endpoint = Catalogue(config.pk, settings_of(config.pk)).endpoints.get(request.GET.get("provider", ""))
        if endpoint is None:
            raise Http404
        try:
            return JsonResponse({"models": listed_models(endpoint)})
        except llm.ModelError as error:
            return JsonResponse({"error": error.in_my_language()})

    def update(self, config: Config, *, actor: Actor, **changes: Any) -> None:
        with locked(config.organisation):
            if "roles" in changes:
                changes["roles"] = _edited_roles(stored_values(config.pk).get("roles", {}), changes["roles"])
            update_settings(config.organisation, changes, actor=actor)


def _edited_roles(stored: dict[str, Any], rows: NamedRows) -> dict[str, Any]:
    """The roles as they are now, with only this person's edits made to them."""
    roles = {name: role for name, role in stored.items() if name not in rows.removed()}
    edited = [roles.pop(was, {}) | {"name": was} | edits for was, edits in rows.edited()]
    for role in edited:
        name = role.pop("name")
        if name in roles:
            raise Conflict("roles: " + _("“%(name)s” exists already.") % {"name": name})
        roles[name] = role
    return roles


def preview(organisation_id: int, settings: Settings) -> str:
    """The HTML that shows which tools the session agent has under these settings."""
    tools = known_tools(organisation_id)
    changing = [name for name, changes in tools.items() if changes]
    permitted = [name for name in tools if policy.permits(settings, name) and name != settings.tool_name]
    asking = closed_to_the_session_agent(organisation_id, settings)
    kept = [name for name in permitted if name not in asking]
    context = {
        "kept": [*kept, settings.tool_name],
        "gated": [name for name in tools if not policy.permits(settings, name)],
        "asking": [name for name in permitted if name in asking],
        "changing": [name for name in kept if name in changing],
        "strength": policy.strength(settings, changing),
        "denylist": settings.hard_gate and settings.gate_mode == "denylist",
    }
    return render_to_string("admin/cybernetics/config/preview.html", context)
