"""A board's workspace as the sandbox and the snapshot store see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from django.conf import settings
from django.db.models import Q

from cybernetics import folders
from cybernetics.masking import Masker
from cybernetics.models import Board, Organisation
from gate.git.mirror import Mirror
from gate.models import Environment, Repository, Variable
from gate.sandbox import Backend, Mode, Site, detect_backend, hosts_problem
from gate.sandbox.bubblewrap import can_overlay
from gate.snapshots import Store, copy_workspace
from gate.snapshots.guards import flatten_protected
from gate.snapshots.layers import Layers
from gate.snapshots.values import as_snapshot_errors
from gate.suggestions import Suggestions, suggest
from gate.workspace_secrets import dotenv_secrets

LANDLOCK_REFUSAL = (
    "Commands are refused: this server has several organisations, and Landlock alone cannot keep them apart. "
    "The operator has to install bubblewrap."
)


@dataclass(frozen=True)
class Loan:
    """What a terminal run adds to its board's environment. It works on its own rounds, so nothing is stored."""

    setup_command: str = ""
    hosts: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    hidden: tuple[Path, ...] = ()


loans: dict[str, Loan] = {}
"""By board."""


def store_of(board: Board) -> Store:
    attached = None if board.is_managed else board.workspace
    return Store(board.data_folder / "snapshots", exclude=excluded_from(board), attached=attached)


def make_copy(board: Board, destination: Path, *, protect: Sequence[str] = ()) -> None:
    """Copies the workspace for a goal, with layers where they can be mounted. Raises WorkspaceTooLarge."""
    shareable = store_of(board).shareable_folders(board.workspace)
    may_layer, exclude = shareable if can_mount_layers() else (), excluded_from(board)
    copy_workspace(board.workspace, destination, exclude=exclude, may_layer=may_layer, may_link=_is_git_read_only())
    with as_snapshot_errors():
        flatten_protected(Layers.of(destination), protect)  # now, or its files would later count as the goal's work


def can_mount_layers() -> bool:
    return detect_backend() is Backend.BUBBLEWRAP and can_overlay(settings.HOME)


def repository_of(board: Board) -> Repository | None:
    repository = Repository.objects.filter(board=board).first()
    if repository:
        repository.board = board
    return repository


def mirror_of(board: Board) -> Mirror:
    return Mirror(board.data_folder / "mirror", may_link=_is_git_read_only())


def _is_git_read_only() -> bool:
    """Whether commands cannot write in a copy's `.git`. If they can, a hard link would let them spoil the original."""
    return detect_backend() is Backend.BUBBLEWRAP


def excluded_from(board: Board) -> list[Path]:
    """The data directory if it lies in the workspace, as it can for a terminal run."""
    return [settings.HOME] if settings.HOME.is_relative_to(board.workspace) else []


def attachments_of(board: Board) -> Path:
    return board.data_folder / "attachments"


def shell_refusal() -> str:
    shared = detect_backend() is Backend.LANDLOCK and Organisation.objects.exclude(slug=Organisation.LOCAL_SLUG)[1:2]
    return LANDLOCK_REFUSAL if shared else ""


def why_no_proxy(board: Board) -> str:
    """Why `hosts` and `setup_network` cannot work on this server, if they cannot. The whole network needs no proxy."""
    problem = hosts_problem(detect_backend())
    return "" if problem and stored_environment(board).network else problem


def stored_environment(board: Board) -> Environment:
    """The board's saved environment, or an empty, unsaved one if it has none."""
    return Environment.objects.filter(board=board).first() or Environment(board_id=board.pk)


def environment_of(board: Board) -> Environment:
    """The environment that the board's commands get now. Not for saving, since it includes a loan."""
    environment, loan = stored_environment(board), loans.get(board.pk, Loan())
    environment.hosts = [*environment.hosts, *loan.hosts]
    if loan.setup_command:
        environment.setup_command, environment.setup_network = loan.setup_command, True
    return environment


def masker_of(board: Board) -> Masker:
    """Masks the organisation's secrets, and those in the private `.env` files of the board's workspace."""
    return Masker.of(board.organisation_id).also(dotenv_secrets(board.workspace))


def others_folders(board: Board) -> list[Path]:
    """What other boards keep on the host and this one may never read: their workspaces and closed repositories."""
    closed = Q(board__private=True) | ~Q(organisation=board.organisation_id)
    followed = Repository.objects.filter(closed, url__startswith="/").exclude(board=board)
    repositories = [Path(url.removesuffix("/.git")) for url in followed.values_list("url", flat=True)]
    return [
        path for path in (*folders.attached_workspaces(), *repositories) if not folders.overlap(path, board.workspace)
    ]


def suggestions_for(board: Board) -> Suggestions:
    found = suggest(board.workspace)
    # A dependency's address may hold a token.
    return replace(found, setup=Masker.of(board.organisation_id).clean(found.setup)) if "://" in found.setup else found


def site_of(board: Board, *, folder: Path, private: Path, mode: Mode, environment: Environment | None = None) -> Site:
    roots = Organisation.objects.get(pk=board.organisation_id).root_paths()
    environment, loan = environment or environment_of(board), loans.get(board.pk, Loan())
    return Site(
        workspace=board.workspace,
        folder=folder,
        private=private,
        mode=mode,
        backend=detect_backend(),
        hidden=(settings.HOME, *others_folders(board), *loan.hidden),
        roots=roots,
        # The operator may have taken a root away since the admin chose these.
        read_paths=tuple(path for path in map(Path, environment.read_paths) if any(map(path.is_relative_to, roots))),
        attachments=attachments_of(board),
        variables={variable.name: variable.value for variable in Variable.objects.filter(board=board)} | loan.variables,
        masker=masker_of(board),
        network=environment.network,
        hosts=tuple(environment.hosts),
        shell_refusal="" if board.organisation.is_local else shell_refusal(),
    )
