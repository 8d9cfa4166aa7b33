"""Actions that add, change and remove MCP servers, and note whether they answer."""

import re
import shlex
from copy import copy
from typing import Any
from urllib.parse import urlsplit

from django.db import transaction
from django.utils.translation import gettext as _

from cybernetics import limits, network
from cybernetics.access import CONTROLLER, Actor, Right, authorise
from cybernetics.audit import changing, locked, read_again, record
from cybernetics.encryption import encrypt
from cybernetics.errors import Conflict, Invalid
from cybernetics.models import Organisation
from gate.mcp.models import McpServer
from gate.removal import remove_tree

LONGEST_CALL_SECONDS = 3600
KEY_LENGTH = 8_000


def add_server(organisation: Organisation, name: str, *, actor: Actor, key: str = "", **values: Any) -> McpServer:
    """`values` are `url` or `command`, and any of `allow_private`, `key_name`, `timeout_seconds` and `enabled`."""
    server = McpServer(organisation=organisation, name=name, encrypted_key=encrypt(key), **values)
    right = Right.OPERATE if server.needs_operator else Right.MANAGE
    authorise(actor, organisation.pk, right)
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,23}", name):
        raise Invalid(
            "name: " + _("A server's name has 1 to 24 lower-case letters, digits or hyphens, and starts with a letter.")
        )
    _check(server, key)
    _check_reach(server)
    with changing(organisation, actor=actor, right=right):
        if organisation.mcp_servers.filter(name=name).exists():
            raise Conflict(_("There is already an MCP server named “%(name)s”.") % {"name": name})
        server.save()
        record(organisation, "mcp_server.added", {"server": name, "after": _audited(server)}, actor=actor)
    return server


def change_server(server: McpServer, *, actor: Actor, key: str | None = None, **changes: Any) -> None:
    """`changes` are as for `add_server`. With no `key` the stored one stays, but it never follows to another URL."""
    authorise(actor, server.organisation_id, Right.MANAGE)
    # A trial first, because looking up a name may be slow and must not hold the lock.
    trial = _changed_copy(server, changes, key)
    if _connection(trial) != _connection(server):
        _check_reach(trial)
    with changing(server.organisation, actor=actor, right=Right.MANAGE):
        reload(server)
        new = _changed_copy(server, changes, key)
        rewired = _connection(new) != _connection(server) or key is not None
        if rewired and (server.needs_operator or new.needs_operator):
            authorise(actor, server.organisation_id, Right.OPERATE)
        if new.url != server.url and key is None and server.encrypted_key:
            raise Invalid(
                "key: " + _("Enter the key again, or remove it: a stored key is never sent to a new address.")
            )
        if new.target != server.target:
            # What was allowed on one server says nothing about another.
            new.tools.all().delete()
            new.problem, new.refreshed_at = "", None
        before, after = _audited(server), _audited(new)
        if rewired or after != before:
            new.save()
            change = {"server": server.name, "before": before, "after": after, "keyChanged": key is not None}
            record(server.organisation, "mcp_server.changed", change, actor=actor)


def remove_server(server: McpServer, *, actor: Actor) -> None:
    with changing(server.organisation, actor=actor, right=Right.MANAGE):
        reload(server)
        folder = server.folder
        McpServer.objects.filter(pk=server.pk).delete()
        change = {"server": server.name, "before": _audited(server)}
        record(server.organisation, "mcp_server.removed", change, actor=actor)
        transaction.on_commit(lambda: remove_tree(folder))


def note_health(server: McpServer, problem: str) -> None:
    """Stores why the server is down, or "" if it is up. Only going down and coming back are audited."""
    stale = McpServer.objects.filter(pk=server.pk).exclude(problem=problem)
    if stale.exists():
        with locked(server.organisation):
            before = stale.values_list("problem", flat=True).first()
            if stale.update(problem=problem) and bool(before) != bool(problem):
                change = {"server": server.name, "before": {"problem": before}, "after": {"problem": problem}}
                event = "mcp_server.down" if problem else "mcp_server.recovered"
                record(server.organisation, event, change, actor=CONTROLLER)
    server.problem = problem


def reload(server: McpServer) -> None:
    read_again(server, _("This MCP server has been removed."))


def _changed_copy(server: McpServer, changes: dict[str, Any], key: str | None) -> McpServer:
    """Returns a copy with the changes made, checked but not saved."""
    new = copy(server)
    vars(new).update(changes)
    _check(new, key or "")
    if key is not None:
        new.key = key
    return new


def _connection(server: McpServer) -> tuple[str, str, bool, str]:
    return *server.target, server.allow_private, server.key_name


def _check(server: McpServer, key: str) -> None:
    if bool(server.url) == bool(server.command.strip()) or all(server.target):
        raise Invalid("url: " + _("Give either a URL or a command."))
    if not 1 <= server.timeout_seconds <= LONGEST_CALL_SECONDS:
        raise Invalid(
            "timeoutSeconds: " + _("A call may take from 1 to %(most)s seconds.") % {"most": LONGEST_CALL_SECONDS}
        )
    limits.within("key", key, KEY_LENGTH)
    if not (key.isascii() and key.isprintable()):
        raise Invalid("key: " + _("A key is one line of ASCII characters."))
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_-]*)?", server.key_name):
        raise Invalid("keyName: " + _("A key's name has only letters, digits, hyphens and underscores."))
    if server.url and not network.is_http_url(server.url):
        raise Invalid("url: " + _("The address must be an http:// or https:// URL with a host name."))
    if "@" in urlsplit(server.url).netloc:
        raise Invalid("url: " + _("Put the password in the key, not in the URL."))
    if server.command and key and not server.key_name:
        raise Invalid("keyName: " + _("Name the environment variable that carries the key."))
    try:
        shlex.split(server.command)
    except ValueError as error:
        raise Invalid("command: " + _("The command cannot be read: %(cause)s.") % {"cause": error}) from None


def _check_reach(server: McpServer) -> None:
    """Refuses a private address early. Every request checks again, as a name can change its address."""
    if server.url and not server.allow_private:
        try:
            network.require_public(server.url)
        except network.PrivateAddress as error:
            message = _("%(cause)s Only the operator can allow an address that is not public.")
            raise Invalid("url: " + message % {"cause": error}) from None


def _audited(server: McpServer) -> dict[str, Any]:
    return {
        # Some services take their key in the query.
        "url": urlsplit(server.url)._replace(query="").geturl(),
        "allowPrivate": server.allow_private,
        "command": server.command,
        "keyName": server.key_name,
        "hasKey": bool(server.encrypted_key),
        "timeoutSeconds": server.timeout_seconds,
        "enabled": server.enabled,
    }
