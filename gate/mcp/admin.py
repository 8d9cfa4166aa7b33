from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from cybernetics.web.admin_base import ActionAdmin, ActionForm, SecretField, actor_of, is_operator, showing_refusal
from gate.mcp import policies, servers
from gate.mcp.models import McpServer, McpTool


class ServerForm(ActionForm):
    key = SecretField(label=_("Key"), help_text=_("Stored encrypted and never shown. Left blank, it stays as it is."))
    remove_key = forms.BooleanField(label=_("Remove the key"), required=False)
    refresh = forms.BooleanField(label=_("Refresh its tools on saving"), required=False)

    class Meta:
        help_texts = {
            "name": _("Lower-case letters, digits and hyphens. The names of its tools begin with it."),
            "url": _("Its streamable HTTP address. A new address starts with a new list of tools."),
            "command": _("Instead of a URL: a program that speaks MCP over stdio. It runs outside the sandbox."),
            "key_name": _(
                "The header that carries the key; blank sends it as a bearer token. For a command, the environment "
                "variable."
            ),
        }


@admin.register(McpServer)
class ServerAdmin(ActionAdmin):
    form = ServerForm
    list_display = ["name", "organisation", "enabled", "status", "tool_list", "refreshed_at"]
    actions = ["refresh_tools"]
    readonly_once_saved = ["name", "status", "tool_list"]
    remove = staticmethod(servers.remove_server)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows: QuerySet[Any] = super().get_queryset(request).annotate(tool_count=Count("tools"))
        return rows.order_by("name", "pk")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        names = ["organisation", "name", "url"]
        if is_operator(request) or _is_locked(request, obj):
            names += ["allow_private", "command"]
        if not _is_locked(request, obj):
            names += ["key", *(["remove_key"] if obj and obj.encrypted_key else []), "key_name"]
        return [*names, "timeout_seconds", "enabled", *(["status", "tool_list", "refresh"] if obj else [])]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        fixed = super().get_readonly_fields(request, obj)
        return [*fixed, "url", "allow_private", "command"] if _is_locked(request, obj) else fixed

    @admin.display(description=_("status"))
    def status(self, server: McpServer) -> str:
        if server.problem:
            return _("Down: %(cause)s") % {"cause": server.problem}
        return str(_("Answered when last asked") if server.refreshed_at else _("Not asked yet"))

    @admin.display(description=_("tools"))
    def tool_list(self, server: Any) -> str:
        label = _("Set policies (%(count)s)") % {"count": server.tool_count}
        url = reverse("admin:gate_mcptool_changelist", query={"server__id__exact": server.pk})
        return format_html('<a href="{}">{}</a>', url, label)

    def create(self, remove_key: bool, refresh: bool, **values: Any) -> McpServer:
        return servers.add_server(**values)

    def update(self, server: McpServer, remove_key: bool = False, refresh: bool = False, **changes: Any) -> None:
        changes.setdefault("key", "" if remove_key else None)
        servers.change_server(server, **changes)

    def carry_out(self, request: HttpRequest, form: Any, formsets: Any, *, change: bool) -> None:
        super().carry_out(request, form, formsets, change=change)
        saved = McpServer.objects.filter(pk=form.instance.pk)
        self.refresh_tools(
            request, saved if "refresh" in form.changes else saved.filter(enabled=True, refreshed_at=None)
        )

    @admin.action(description=_("Refresh the tools of the selected servers"), permissions=["change"])
    def refresh_tools(self, request: HttpRequest, chosen: QuerySet[McpServer]) -> None:
        for server in chosen:
            with showing_refusal(request):
                self._report(request, server, policies.refresh_tools(server, actor=actor_of(request)))

    def _report(self, request: HttpRequest, server: McpServer, refreshed: policies.Refreshed) -> None:
        counts = {"name": server, "added": len(refreshed.added), "removed": len(refreshed.removed)}
        self.message_user(request, _("Tools of “%(name)s”: %(added)s new, %(removed)s gone.") % counts)
        for names, warning in (
            (refreshed.changed, _("These have changed, so check their policies: %(names)s")),
            (refreshed.skipped, _("These were left out, as their schemas are invalid or too large: %(names)s")),
        ):
            if names:
                self.message_user(request, warning % {"names": ", ".join(names)}, messages.WARNING)


def _is_locked(request: HttpRequest, server: McpServer | None) -> bool:
    return server is not None and server.needs_operator and not is_operator(request)


def _setting(name: str, description: Any, **changes: Any) -> Callable[..., None]:
    """A list action that makes the same change to every selected tool, or to none."""

    @admin.action(description=description, permissions=["change"])
    def action(page: "ToolAdmin", request: HttpRequest, chosen: QuerySet[McpTool]) -> None:
        with showing_refusal(request):
            with transaction.atomic():
                for tool in chosen:
                    policies.set_policy(tool, **changes, actor=actor_of(request))
            page.message_user(request, _("The selected tools were changed."))

    action.__name__ = name
    return action


class ToolForm(ActionForm):
    class Meta:
        help_texts = {
            "policy": _("Ask sends each call to a person first. Deny hides the tool from every agent."),
            "read_only": _("It changes nothing. Quick rounds and verifiers get only tools with this mark."),
        }


@admin.register(McpTool)
class ToolAdmin(ActionAdmin):
    organisation_path = "server__organisation"
    form = ToolForm
    fields = ["server", "name", "description", "schema", "claims_read_only", "policy", "read_only"]
    readonly_fields = ["server", "name", "description", "schema", "claims_read_only"]
    list_display = ["name", "policy", "read_only", "claims_read_only", "summary"]
    list_filter = [("server", admin.RelatedOnlyFieldListFilter), "policy", "read_only"]
    search_fields = ["name", "description"]
    actions = [
        _setting("allow", _("Allow the selected tools"), policy=McpTool.Policy.ALLOW),
        _setting("ask", _("Ask before each call of the selected tools"), policy=McpTool.Policy.ASK),
        _setting("deny", _("Deny the selected tools"), policy=McpTool.Policy.DENY),
        _setting("mark_read_only", _("Mark the selected tools as read-only"), read_only=True),
        _setting("unmark_read_only", _("Mark the selected tools as not read-only"), read_only=False),
    ]
    update = staticmethod(policies.set_policy)

    @admin.display(description=_("description"))
    def summary(self, tool: McpTool) -> str:
        return Truncator(tool.description).chars(120)
