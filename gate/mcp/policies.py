"""Actions that list a server's tools and decide what agents may do with each."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _
from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from mcp import types

from cybernetics.access import Actor, Right, authorise
from cybernetics.audit import changing, record
from cybernetics.errors import Conflict, Invalid, NotFound
from cybernetics.masking import Masker
from gate.mcp import client
from gate.mcp.models import McpServer, McpTool
from gate.mcp.schemas import Offer
from gate.mcp.servers import note_health, reload

# With the built-in ones, this stays under the 128 tools that OpenAI takes in a request.
OFFERED_TOOLS = 100
NAME_LENGTH = 64
DESCRIPTION_LENGTH = 4_000
SCHEMA_LENGTH = 50_000


@dataclass
class Refreshed:
    """Names of tools, by what became of them."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def refresh_tools(server: McpServer, *, actor: Actor) -> Refreshed:
    """Stores the tools that the server lists now; if it is down, the old ones stay. Call it outside a transaction."""
    authorise(actor, server.organisation_id, Right.MANAGE)
    reload(server)
    asked = server.target
    try:
        listed = {_offered_name(server.name, tool.name): tool for tool in client.list_tools(server)}
    except client.ServerDown as down:
        note_health(server, str(down))
        raise Conflict(
            _("The tools of “%(name)s” could not be listed: %(cause)s") % {"name": server, "cause": down}
        ) from None
    masker = Masker.of(server.organisation_id)
    usable = {name: _definition(tool, masker) for name, tool in listed.items() if _is_usable(tool)}
    with changing(server.organisation, actor=actor, right=Right.MANAGE):
        reload(server)
        if server.target != asked:
            raise Conflict(_("The server was changed meanwhile. Refresh its tools again."))
        note_health(server, "")
        refreshed = _store(server, usable)
        refreshed.skipped = sorted(listed.keys() - usable.keys())
        server.refreshed_at = timezone.now()
        server.save(update_fields=["refreshed_at"])
        record(server.organisation, "mcp_server.refreshed", {"server": server.name, **asdict(refreshed)}, actor=actor)
    return refreshed


def set_policy(tool: McpTool, *, actor: Actor, policy: str | None = None, read_only: bool | None = None) -> None:
    """Sets what agents may do with the tool. What is not given stays as it is."""
    organisation = tool.server.organisation
    with changing(organisation, actor=actor, right=Right.MANAGE):
        if policy not in (None, *McpTool.Policy.values):
            raise Invalid(_("A tool's policy is allow, ask or deny."))
        row = McpTool.objects.filter(pk=tool.pk)
        if (stored := row.first()) is None:
            raise NotFound(_("The server no longer has the tool “%(name)s”.") % {"name": tool})
        policy = policy or stored.policy
        read_only = stored.read_only if read_only is None else read_only
        if stored.policy == McpTool.Policy.DENY and policy != stored.policy and _room(organisation.pk) < 1:
            raise Conflict(
                _("Agents can be offered at most %(most)s MCP tools. Deny another one first.") % {"most": OFFERED_TOOLS}
            )
        before = {"policy": stored.policy, "readOnly": stored.read_only}
        after = {"policy": policy, "readOnly": read_only}
        if after != before:
            row.update(policy=policy, read_only=read_only)
            record(organisation, "mcp_tool.changed", {"tool": tool.name, "before": before, "after": after}, actor=actor)


def _store(server: McpServer, definitions: dict[str, dict[str, Any]]) -> Refreshed:
    known = {tool.name: tool for tool in server.tools.all()}
    refreshed = Refreshed(removed=sorted(known.keys() - definitions.keys()))
    server.tools.filter(name__in=refreshed.removed).delete()
    room = _room(server.organisation_id)
    for name, definition in definitions.items():
        if name not in known:
            policy = McpTool.Policy.ASK if len(refreshed.added) < room else McpTool.Policy.DENY
            server.tools.create(name=name, policy=policy, **definition)
            refreshed.added.append(name)
        elif any(getattr(known[name], key) != value for key, value in definition.items()):
            server.tools.filter(name=name).update(**definition)
            refreshed.changed.append(name)
    return refreshed


def _room(organisation_id: int) -> int:
    tools = McpTool.objects.filter(server__organisation_id=organisation_id)
    return OFFERED_TOOLS - tools.exclude(policy=McpTool.Policy.DENY).count()


def _offered_name(server: str, tool: str) -> str:
    """Returns the name that agents see. It is unique, because a server's name has no underscore."""
    name = f"{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= NAME_LENGTH:
        return name
    return f"{plain[: NAME_LENGTH - 9]}_{hashlib.sha256(tool.encode()).hexdigest()[:8]}"


def _is_usable(tool: types.Tool) -> bool:
    """Whether providers will take its schema. One that they refuse would fail every round of the organisation."""
    if len(tool.name) + len(json.dumps(tool.input_schema)) > SCHEMA_LENGTH:
        return False
    try:
        # Patterns are not checked: they are JavaScript's, which Python cannot always read.
        Draft202012Validator.check_schema(Offer(tool.input_schema).schema, format_checker=FormatChecker(formats=()))
    except (SchemaError, RecursionError):
        return False
    return True


def _definition(tool: types.Tool, masker: Masker) -> dict[str, Any]:
    """The fields of an `McpTool` that the server decides, with secrets masked."""
    schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}
    return {
        "remote_name": masker.clean(tool.name),
        "description": masker.clean(tool.description or tool.title or "")[:DESCRIPTION_LENGTH],
        "schema": masker.clean({"properties": {}} | schema),
        "claims_read_only": bool(tool.annotations and tool.annotations.read_only_hint),
    }
