"""The folder that `--hidden-files` names."""

from collections.abc import Iterator
from pathlib import Path

from cybernetics import folders, limits
from cybernetics.errors import Invalid
from cybernetics.models import Board
from gate.caches import CACHE_FILES, CACHE_FOLDERS
from gate.sandbox import Access, Mode
from gate.sandbox.plan import make_plan
from gate.workspace import site_of

LEFT_OUT = {".git", *CACHE_FOLDERS, *CACHE_FILES}


def read(folder: Path, board: Board) -> dict[str, str]:
    """Text by path."""
    site = site_of(board, folder=board.workspace, private=board.data_folder / "sites", mode=Mode.READ_ONLY).resolved
    plan = make_plan(site, Access(), site.folder)
    readable = (site.workspace, *site.handouts, *plan.readable, *plan.checkout.shared)
    _refuse_if_readable(folder, readable)
    files, room = {}, limits.HIDDEN_TEXT
    try:
        for path in _files_in(folder):
            _refuse_if_readable(path.resolve(), readable)
            with path.open(encoding="utf-8-sig") as file:
                text = files[str(path.relative_to(folder))] = file.read(room + 1)
            if (room := room - len(text)) < 0 or len(files) > limits.HIDDEN_FILES:
                most = f"{limits.HIDDEN_FILES:,} files or {limits.HIDDEN_TEXT:,} characters"
                raise Invalid(f"--hidden-files: {folder} holds more than the limit of {most}.")
    except UnicodeDecodeError:
        raise Invalid(f"--hidden-files: {path} is not UTF-8 text. Save it as that, or take it out.") from None
    except OSError as error:
        raise Invalid(f"--hidden-files: {error.filename}: {error.strerror}.") from None
    if not files:
        raise Invalid(f"--hidden-files: {folder} holds no file.")
    return files


def _refuse_if_readable(path: Path, readable: tuple[Path, ...]) -> None:
    if place := next((each for each in readable if folders.overlap(path, each)), None):
        raise Invalid(f"--hidden-files: agents can read {place}, so {path} would not be hidden. Move it elsewhere.")


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(each for each in folder.iterdir() if each.name not in LEFT_OUT):
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _files_in(path)
        else:
            raise Invalid(f"--hidden-files: {path} is not a plain file or folder.")
