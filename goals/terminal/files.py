"""The files that `run` reads and writes outside the workspace: hidden ones, the patch of unmet work, and evidence."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from cybernetics import envelopes, folders, limits
from cybernetics.access import TERMINAL
from cybernetics.actions.keys import private_key_of, public_key_of
from cybernetics.actions.organisations import local_organisation
from cybernetics.errors import Invalid
from cybernetics.models import Board
from gate.caches import CACHE_FILES, CACHE_FOLDERS
from gate.proof.words import named
from gate.sandbox import Access, Mode
from gate.sandbox.plan import make_plan
from gate.snapshots import Snapshot, SnapshotError
from gate.snapshots.values import printable_paths
from gate.workspace import site_of, store_of
from goals.evidence import evidence_of
from goals.models import Goal
from goals.reverting import last_measured

LEFT_OUT = {".git", *CACHE_FOLDERS, *CACHE_FILES}


def read_hidden(folder: Path, board: Board) -> dict[str, str]:
    """Returns the text of each file under `--hidden-files`, by its path. Refuses a folder that agents can read."""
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


def save_patch(goal: Goal) -> str:
    """Writes the work in the goal's copy as a patch, and returns what to tell the person. Nothing, if it has none."""
    last = last_measured(goal)
    if not (goal.lineage.copy and last):
        return ""
    store, base, work = store_of(goal.board), Snapshot.parse(last.base), Snapshot.parse(last.after)
    patch = b"".join(store.patch(base, work))
    if not patch:
        return ""
    file = last.data_folder / f"{goal.pk}.patch"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(patch)
    with suppress(SnapshotError):
        edited = {edit.path for edit in store.edits(base, store.snapshot(goal.board.workspace))}
        if both := printable_paths(edit.path for edit in store.edits(base, work) if edit.path in edited):
            return f"The work and your folder have both changed {named(both)}. Merge this patch by hand:\n  {file}"
    command = shlex.join(["git", "apply", str(file)])
    return f"Your folder is as it was. The work is in a patch, which you can read or apply:\n  {command}"


def evidence_destination(file: Path) -> Path:
    """Returns the resolved path for `--evidence`. It refuses what cannot work, before any tokens are spent."""
    if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise Invalid(f"--evidence: {file} cannot be written. Name a file in a folder that exists.")
    private_key_of(local_organisation(), actor=TERMINAL)
    return file.resolve()


def save_evidence(goal: Goal, file: Path) -> str:
    """Writes the evidence and its public key, and returns what to tell the person."""
    organisation, signed = goal.board.organisation, envelopes.as_file(evidence_of(goal, TERMINAL))
    key = settings.HOME / f"{organisation.slug}-public-key.pem"
    if os.path.realpath(file) != str(file):  # in the workspace, an agent could point it anywhere
        raise Invalid(f"The goal is met, but its evidence was not saved: the way to {file} now has a symbolic link.")
    try:
        key.write_text(public_key_of(organisation, actor=TERMINAL))
        file.write_bytes(signed)
    except OSError as error:
        raise Invalid(f"The goal is met, but its evidence could not be saved: {error}.") from None
    command = shlex.join(["cybernetics", "evidence", "verify", str(file), "--key", str(key)])
    return f"Saved the evidence. Its public key is in the data directory:\n  {command}"
