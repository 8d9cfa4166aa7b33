"""A board's workspace as the sandbox and the snapshot store see it."""

from pathlib import Path

from django.conf import settings

from cybernetics import folders
from cybernetics.models import Board, Organisation
from gate.models import Environment
from gate.sandbox import Backend, Mode, Site, detect_backend
from gate.snapshots import Store

LANDLOCK_REFUSAL = (
    "Commands are refused: this server has several organisations, and Landlock alone cannot keep them apart. "
    "The operator has to install bubblewrap."
)


def store_of(board: Board) -> Store:
    return Store(board.data_folder / "snapshots", exclude=excluded_from(board))


def excluded_from(board: Board) -> list[Path]:
    """A terminal run may be given a folder that holds the data directory."""
    return [settings.HOME] if settings.HOME.is_relative_to(board.workspace) else []


def attachments_of(board: Board) -> Path:
    return board.data_folder / "attachments"


def shell_refusal() -> str:
    shared = detect_backend() is Backend.LANDLOCK and Organisation.objects.exclude(slug=Organisation.LOCAL_SLUG)[1:2]
    return LANDLOCK_REFUSAL if shared else ""


def environment_of(board: Board) -> Environment:
    """As it is now. A board that was given none has an empty one, which is not saved."""
    return Environment.objects.filter(board=board).first() or Environment(board_id=board.pk)


def site_of(board: Board, *, folder: Path, private: Path, mode: Mode) -> Site:
    roots = board.organisation.root_paths()
    environment = environment_of(board)
    others = (path for path in folders.attached_workspaces() if not folders.overlap(path, board.workspace))
    return Site(
        workspace=board.workspace,
        folder=folder,
        private=private,
        mode=mode,
        backend=detect_backend(),
        hidden=(settings.HOME, *others),
        roots=roots,
        # The operator may have taken a root away since the admin chose these.
        read_paths=tuple(path for path in map(Path, environment.read_paths) if any(map(path.is_relative_to, roots))),
        attachments=attachments_of(board),
        variables={variable.name: variable.value for variable in board.variables.all()},
        network=environment.network,
        hosts=tuple(environment.hosts),
        shell_refusal="" if board.organisation.is_local else shell_refusal(),
    )
