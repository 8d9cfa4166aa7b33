"""Names in the settings that lead nowhere. They are not refused, since what they name may come later."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from django.utils.translation import gettext as _

from cybernetics.config import BUILTIN_TOOL_NAMES, Settings
from cybernetics.providers import AGENT_ROLES, Catalogue
from gate.mcp.models import McpTool
from gate.tools import BUILTIN_TOOLS


def settings_warnings(organisation_id: int, settings: Settings) -> list[str]:
    return [*_unknown_tools(organisation_id, settings), *_unknown_roles(organisation_id, settings)]


def _unknown_tools(organisation_id: int, settings: Settings) -> Iterator[str]:
    remote = McpTool.objects.filter(server__organisation_id=organisation_id).values_list("name", flat=True)
    tools = {*BUILTIN_TOOL_NAMES, *BUILTIN_TOOLS, *remote, settings.tool_name}
    for key, names in (
        ("gatedTools", settings.gated_tools),
        ("gateAllowlist", settings.gate_allowlist),
        ("gateAllowlistExtra", settings.gate_allowlist_extra),
    ):
        for name in sorted(set(names) - tools):
            warning = _("There is no tool “%(name)s”, so this entry has no effect.") % {"name": name}
            yield f"{key}: {warning} {_suggestion(name, tools)}".rstrip()


def _unknown_roles(organisation_id: int, settings: Settings) -> Iterator[str]:
    providers = Catalogue(organisation_id, settings).endpoints
    for name, role in settings.roles.items():
        if name not in AGENT_ROLES and (suggestion := _suggestion(name, set(AGENT_ROLES) - set(settings.roles))):
            warning = _("“%(name)s” serves only the goals that name it as their role.") % {"name": name}
            yield f"roles: {warning} {suggestion}"
        if role.provider and role.provider not in providers:
            warning = _("“%(name)s” names the provider “%(provider)s”, which does not exist.")
            warning %= {"name": name, "provider": role.provider}
            yield f"roles: {warning} {_suggestion(role.provider, providers)}".rstrip()


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name.lower(), list(known), n=1, cutoff=0.7)
    return _("Did you mean “%(name)s”?") % {"name": close[0]} if close else ""
