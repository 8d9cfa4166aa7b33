"""Names in the settings that lead nowhere. They are not refused, since what they name may come later."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from django.conf import settings as server
from django.utils.translation import gettext as _

from cybernetics.config import BUILTIN_TOOL_NAMES, Settings
from cybernetics.models import Event
from cybernetics.providers import AGENT_ROLES, Catalogue
from gate.mcp.models import McpTool
from gate.tools import BUILTIN_TOOLS


def settings_warnings(organisation_id: int, settings: Settings) -> list[str]:
    catalogue = Catalogue(organisation_id, settings)
    return [*_unknown_tools(organisation_id, settings), *_unknown_roles(catalogue), *_unknown_providers(catalogue)]


def _unknown_tools(organisation_id: int, settings: Settings) -> Iterator[str]:
    remote = McpTool.objects.filter(server__organisation_id=organisation_id).values_list("name", flat=True)
    tools = {*BUILTIN_TOOL_NAMES, *BUILTIN_TOOLS, *remote, settings.tool_name}
    if settings.tool_name in remote:
        warning = _("An MCP tool is named “%(name)s” too, so the session agent cannot call it. Rename the goal tool.")
        yield f"toolName: {warning % {'name': settings.tool_name}}"
    for key, names in (
        ("gatedTools", settings.gated_tools),
        ("gateAllowlist", settings.gate_allowlist),
        ("gateAllowlistExtra", settings.gate_allowlist_extra),
    ):
        for name in sorted(set(names) - tools):
            warning = _("There is no tool “%(name)s”, so this entry has no effect.") % {"name": name}
            yield f"{key}: {warning} {_suggestion(name, tools)}".rstrip()


def _unknown_roles(catalogue: Catalogue) -> Iterator[str]:
    settings, providers = catalogue.settings, catalogue.endpoints
    for name, role in settings.roles.items():
        if name not in AGENT_ROLES and (suggestion := _suggestion(name, set(AGENT_ROLES) - set(settings.roles))):
            warning = _("“%(name)s” serves only the goals that name it as their role.") % {"name": name}
            yield f"roles: {warning} {suggestion}"
        if role.provider and role.provider not in providers:
            warning = _("“%(name)s” names the provider “%(provider)s”, which does not exist.")
            warning %= {"name": name, "provider": role.provider}
            yield f"roles: {warning} {_suggestion(role.provider, providers)}".rstrip()


def _unknown_providers(catalogue: Catalogue) -> Iterator[str]:
    """A model's own name may have a slash, so what is before one is doubted only if it looks like a provider."""
    settings = catalogue.settings
    removals = Event.objects.filter(organisation_id=catalogue.organisation_id, type="provider.removed")
    models = [
        settings.task_agent_model,
        settings.verify_agent_model,
        settings.exam_agent_model,
        settings.triage_agent_model,
    ]
    for name in dict.fromkeys([*models, *(role.model for role in settings.roles.values() if not role.provider)]):
        (provider, model), (first, slash, _rest) = catalogue.split(name), name.partition("/")
        if not (slash and model == name and provider):
            continue
        removed = [event.data["before"]["name"] for event in removals]
        if _suggestion(first, [each.lower() for each in (*catalogue.endpoints, *server.SERVER_PROVIDERS, *removed)]):
            warning = _(
                "There is no provider “%(first)s”, so the text for “%(name)s” goes to “%(provider)s”. "
                "If that is meant, write %(provider)s/%(name)s."
            )
            yield warning % {"first": first, "name": name, "provider": provider}


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name.lower(), list(known), n=1, cutoff=0.7)
    return _("Did you mean “%(name)s”?") % {"name": close[0]} if close else ""
