"""Changes to a board's environment."""

import re
from typing import Any

from django.utils.translation import gettext as _

from cybernetics import folders, limits
from cybernetics.access import Actor, Right
from cybernetics.audit import changing, record
from cybernetics.encryption import encrypt
from cybernetics.errors import Conflict, Invalid, NotFound, naming
from cybernetics.masking import Masker, storable
from cybernetics.models import Board
from gate.models import Environment, Variable


def update_environment(
    board: Board,
    *,
    actor: Actor,
    read_paths: list[str] | None = None,
    setup_command: str | None = None,
    network: bool | None = None,
) -> None:
    with changing(board, actor=actor, right=Right.MANAGE):
        environment = Environment.objects.filter(board=board).first() or Environment(board=board)
        before = _described(environment)
        if read_paths is not None:
            limits.within("readPaths", read_paths, limits.LIST_ITEMS)
            with naming("readPaths"):
                environment.read_paths = list(dict.fromkeys(_readable(board, path) for path in read_paths))
        if setup_command is not None:
            limits.within("setupCommand", setup_command, limits.COMMAND)
            # A browser ends lines with CRLF, and bash would take the CR as part of the command.
            environment.setup_command = Masker.of(board.organisation_id).clean(setup_command.replace("\r\n", "\n"))
        if network is not None:
            environment.network = network
        if (after := _described(environment)) != before:
            environment.save()
            record(board, "environment.changed", {"before": before, "after": after}, actor=actor)


def add_variable(board: Board, name: str, value: str, *, actor: Actor, secret: bool = False) -> None:
    with changing(board, actor=actor, right=Right.MANAGE), naming("variables"):
        if board.variables.count() >= limits.LIST_ITEMS:
            raise Invalid(_("A board has at most %(limit)s.") % {"limit": limits.LIST_ITEMS})
        variable = Variable(board=board, organisation_id=board.organisation_id)
        _name(variable, name)
        _fill(variable, value, secret)
        variable.save()
        record(board, "variable.added", {"after": _shown(variable)}, actor=actor)


def update_variable(
    board: Board,
    name: str,
    *,
    actor: Actor,
    new_name: str | None = None,
    value: str | None = None,
    secret: bool = False,
) -> None:
    """With no `value`, it keeps the one that it has, secret or not."""
    with changing(board, actor=actor, right=Right.MANAGE), naming("variables"):
        variable = board.variables.filter(name=storable(name)).first()
        if variable is None:
            raise NotFound(_("Someone has removed “%(name)s” meanwhile.") % {"name": storable(name)})
        before, old_value = _shown(variable), variable.value
        if new_name not in (None, name):
            _name(variable, new_name or "")
        if value is not None:
            _fill(variable, value, secret)
        change = {"before": before, "after": _shown(variable), "valueChanged": variable.value != old_value}
        if change["after"] != before or change["valueChanged"]:
            variable.save()
            record(board, "variable.changed", change, actor=actor)


def remove_variable(board: Board, name: str, *, actor: Actor) -> None:
    with changing(board, actor=actor, right=Right.MANAGE):
        if variable := board.variables.filter(name=storable(name)).first():
            record(board, "variable.removed", {"before": _shown(variable)}, actor=actor)
            variable.delete()


def _readable(board: Board, given: str) -> str:
    path = folders.within_roots(board.organisation, given)
    if path.is_relative_to(board.workspace):
        raise Invalid(_("“%(path)s” is in the workspace, which agents can read already.") % {"path": given})
    others = (other for other in folders.attached_workspaces() if not folders.overlap(other, board.workspace))
    if any(map(path.is_relative_to, others)):
        raise Invalid(_("“%(path)s” is in the workspace of another board.") % {"path": given})
    try:
        path.stat()
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None
    return str(path)


def _name(variable: Variable, name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        message = _("“%(name)s” is not a name: use letters, digits and underscores, and no digit first.")
        raise Invalid(message % {"name": storable(name)})
    if variable.board.variables.filter(name=name).exists():
        raise Conflict(_("“%(name)s” exists already.") % {"name": name})
    variable.name = name


def _fill(variable: Variable, value: str, secret: bool) -> None:
    limits.within(variable.name, value, limits.COMMAND)
    if storable(value) != value:
        raise Invalid(_("The value of “%(name)s” holds a character that cannot be stored.") % {"name": variable.name})
    if not secret and Masker.of(variable.organisation_id).clean(value) != value:
        raise Invalid(_("The value of “%(name)s” holds a known key. Enter it as a secret.") % {"name": variable.name})
    variable.plain_value, variable.encrypted_key = ("", encrypt(value)) if secret else (value, "")


def _described(environment: Environment) -> dict[str, Any]:
    return {
        "readPaths": environment.read_paths,
        "setupCommand": environment.setup_command,
        "network": environment.network,
    }


def _shown(variable: Variable) -> dict[str, Any]:
    """Never the value: a token that was first entered as plain would stay in the log for good."""
    return {"name": variable.name, "secret": bool(variable.encrypted_key)}
