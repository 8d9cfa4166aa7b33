"""The board's set-up command: before a goal's work, and afresh once the work has changed what it installs."""

import hashlib
import logging
import os
from dataclasses import replace
from pathlib import Path

from cybernetics.jobs.connections import release_connection
from cybernetics.masking import ending
from gate.checks import SETUP_SECONDS
from gate.manifests import inputs_of, manifests_of
from gate.removal import remove_tree
from gate.sandbox import Access, Backend, CommandResult, Mode, Site, run_command
from gate.sandbox.toolchains import toolchains
from gate.snapshots import Snapshot, WorkspaceTooLarge, disk, set_ups
from gate.snapshots.guards import flatten_protected
from gate.snapshots.layers import Layers, is_under, notes_of
from gate.snapshots.summaries import INSTALL_FOLDER
from gate.snapshots.values import as_snapshot_errors, printable
from gate.suggestions import DOWNLOADS
from gate.tools import ToolError
from gate.workspace import can_mount_layers
from goals.actions import landing
from goals.models.goals import folder_of
from goals.rounds import copies, snapshots
from goals.rounds.checks import Checker, access_for, require_start
from goals.rounds.context import RoundContext, RoundFailed

logger = logging.getLogger(__name__)

DIFF_IN_REQUEST = 8000
UNFINISHED = "unfinished"
"""In place of a hash while the command runs, so that it runs again if it is cut short."""
NEEDS_MORE = (
    "Files that the set-up depends on have changed, and it fails with only the board's hosts. "
    "It would run their install scripts, without the board's secrets."
)


def before_work(context: RoundContext) -> None:
    """Runs the command with all that the board gives it, unless that would run manifests which an agent wrote."""
    goal, round, command = context.goal, context.round, context.environment.setup_command
    if not context.has_new_copy and _fingerprint(context, round.base) != _fingerprint(context, round.before):
        context.save_goal(set_up_with=command)  # `after_work` runs it, if what is installed is out of date
        return
    # What the command installs belongs to the original harness, unless that would cover up a change by an agent.
    untouched = not goal.ignored_harness or not Checker(context, snapshots.take(context)).has_ignored_edits
    site = replace(context.site("setup", Mode.WRITE), public_hosts=context.environment.setup_network)
    access = access_for(context, site, command, "set-up")
    if context.has_new_copy:
        _set_up_new_copy(context, site, access)
    else:
        _require_success(context, _run(context, site, access))
    _note_result(context, succeeded=True)
    with context.lease.writing():
        context.save_goal(set_up_with=command, ignored_harness="" if untouched else goal.ignored_harness)
        context.save_progress(set_up=True)


def _set_up_new_copy(context: RoundContext, site: Site, access: Access) -> None:
    """Starts from the result of the same set-up in another copy. If none is kept, this one's will be."""
    round, delivery, folder = context.round, context.delivery, context.round.folder
    unfinished_mark(folder).parent.mkdir(exist_ok=True)
    unfinished_mark(folder).touch()
    context.save_progress(before_set_up=str(snapshots.take(context) or round.before))
    seen_at = site.workspace if site.backend is Backend.BUBBLEWRAP else folder.resolve()
    holds_work = Snapshot.parse(round.base).tree != Snapshot.parse(round.before).tree or (delivery and delivery.tip)
    with as_snapshot_errors():
        set_up = set_ups.SetUp(folder, seen_at, _inputs(context, site))
        with set_up.turn(context.keep_waiting):
            context.say_it_waits_for("")
            if not set_up.restore():
                before = set_ups.stamps_in(folder)
                _require_success(context, _run(context, site, access))
                if not holds_work:
                    _keep(context, set_up, before)
        flatten_protected(Layers.of(folder), context.goal.protect)


def _inputs(context: RoundContext, site: Site) -> list[object]:
    """Returns all that the set-up's result depends on, as far as this machine can tell."""
    command, folder, delivery = context.environment.setup_command, context.round.folder, context.delivery
    snapshot = Snapshot.parse(context.round.so_far.before_set_up)
    files = context.store.files(snapshot)
    if (paths := inputs_of(command, files, site.variables)) is not None:
        stored: object = [(path, files[path].mode, files[path].id) for path in paths]
    else:  # a build may take its version from git
        stored = snapshot.tree, delivery.base if delivery else context.store.git_fingerprint(folder)
    reach = site.network, site.hosts, site.public_hosts, site.backend, can_mount_layers()
    shown = [set_ups.stamps_in(path) if path.is_dir() else path.stat().st_ctime_ns for path in site.resolved.read_paths]
    # Installing or upgrading a program changes the time of its folder.
    searched = map(Path, toolchains(site).variables["PATH"].split(os.pathsep))
    programs = [path.stat().st_mtime_ns for path in searched if path.exists()]
    given = sorted(site.variables.items()), site.read_paths, shown, programs
    return [command, stored, set_ups.unstored_state(folder, files), given, reach]


def _keep(context: RoundContext, set_up: set_ups.SetUp, before: set_ups.Stamps) -> None:
    try:
        has_layers = set_up.keep(before, context.store.shareable_folders(set_up.copy), can_mount=can_mount_layers())
    except (OSError, WorkspaceTooLarge) as error:  # the copy itself is still set up
        logger.warning("The set-up of %s could not be kept: %s", context.round, error)
    else:
        if has_layers:  # which this copy is to share too
            set_up.restore()


def unfinished_mark(copy: Path) -> Path:
    """The file that exists from the start of a new copy's set-up until it has succeeded."""
    return notes_of(copy) / UNFINISHED


def drop_leftovers(context: RoundContext) -> None:
    """Gives up a copy whose first set-up was killed or failed. It holds no work, and the round then gets a new one."""
    lineage = context.goal.lineage
    if not (lineage.copy and unfinished_mark(folder := folder_of(context.board, lineage.copy)).exists()):
        return
    context.save_progress(set_up=False, before_set_up="")  # a worker that has lost the round must not touch its files
    release_connection()
    remove_tree(folder)
    remove_tree(context.round.data_folder / "sites" / "setup")
    with context.lease.writing():
        landing.release_copy(lineage, has_landed=False)
        context.save(conflicts=None)
    landing.remove_copy(context.board, folder.name)


def after_work(context: RoundContext) -> None:
    """If the manifests have changed, runs the command afresh with no secrets. It stores any `set_up_failure`."""
    round, command = context.round, context.environment.setup_command
    if not command or not (round.after or round.at_work):
        return
    if round.at_work:  # its worker died during the set-up
        _record_files(context)
    manifests = _fingerprint(context, round.after)
    if manifests == (context.goal.set_up_from or _fingerprint(context, round.base)):
        return
    if not round.so_far.set_up_failure:
        _run_afresh(context, Access())
    if round.so_far.set_up_failure and round.so_far.set_up_needs_hosts:
        access, args = Access(network=True), {"command": command}
        reason = context.masker.clean(f"{NEEDS_MORE}\n\n{_diff_of_manifests(context)}".strip())
        try:
            context.obtain(
                access, call=f"set-up/{manifests}", agent="controller", tool="bash", args=args, reason=reason
            )
        except ToolError as refusal:
            context.save_progress(set_up_failure=f"{round.so_far.set_up_failure}\n{refusal}")
        else:
            _run_afresh(context, access)


def could_leak_secrets(context: RoundContext) -> bool:
    """Whether, once this work has landed, the next goal's set-up would run it with secrets and every public host."""
    round, environment = context.round, context.environment
    if not (environment.setup_network and context.board.variables.exclude(encrypted_key="").exists()):
        return False
    return _fingerprint(context, round.base) != _fingerprint(context, round.after)


def _run_afresh(context: RoundContext, access: Access) -> None:
    """Sets the goal's installs aside, and runs the command with no secrets. If it fails, the installs come back."""
    round, site = context.round, context.site("setup", Mode.WRITE)
    access |= access_for(context, site, context.environment.setup_command, "set-up")
    own, installed_from = _own_installs(context), context.goal.set_up_from
    aside = round.data_folder / "sites" / "installed"
    context.save_goal(set_up_from=UNFINISHED)
    snapshots.begin_work(context)  # it runs the agent's code, so protected paths are guarded
    _move(own, round.folder, aside)
    result = _run(context, site.without_secrets(), access)
    _note_result(context, succeeded=result.exit_code == 0)
    require_start(result, f"`{context.environment.setup_command}`")
    if result.exit_code != 0:
        _move(own, aside, round.folder)
        context.save_goal(set_up_from=installed_from)
    _record_files(context)
    failure = _failure(result) if result.exit_code != 0 else ""
    context.save_progress(set_up_failure=failure, set_up_needs_hosts=bool(result.refused_hosts))


def _own_installs(context: RoundContext) -> list[str]:
    """Returns the folders of packages, and the set-up's ignored ones, that the workspace lacks, ready to be moved."""
    round, store, layers = context.round, context.store, Layers.of(context.round.folder)
    frozen = [path for folder in layers.ignored for path in layers.frozen_files(folder)]
    first, now = ([*store.ignored_paths(Snapshot.parse(files)), *frozen] for files in (round.base, round.after))
    made = {folder for path in first for folder in disk.parents(path)}
    installs = {found[0] for path in now if (found := INSTALL_FOLDER.match(path))}
    installs |= made.intersection(store.shareable_folders(round.folder))
    lacking = {name for name in installs if not os.path.lexists(context.board.workspace / name)}
    # The suggested set-ups keep their installers in `DOWNLOADS`, and would not notice if a part of one were gone.
    own = [name for name in lacking if lacking.isdisjoint(disk.parents(name)) and not is_under(name, [DOWNLOADS])]
    for folder in layers.holding():
        if any(name.startswith(f"{folder}/") for name in own):
            layers.flatten(folder)
    return [name for name in own if disk.lstat(layers.top, name)]


def _move(folders: list[str], source: Path, target: Path) -> None:
    for name in folders:
        if (target / name).parent.resolve().is_relative_to(target.resolve()):  # a command may have left a link there
            remove_tree(target / name)
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).rename(target / name)


def _record_files(context: RoundContext) -> None:
    fields = snapshots.end_work(context)
    context.save(**fields, **snapshots.differences(context, context.store.snapshot(context.round.folder)))


def _run(context: RoundContext, site: Site, access: Access) -> CommandResult:
    command = context.environment.setup_command
    if not context.round.so_far.before_set_up:
        context.save_progress(before_set_up=str(snapshots.take(context) or ""))
    release_connection()
    with context.slot():
        return run_command(site, command, timeout=SETUP_SECONDS, alive=context.lease.alive, access=access)


def _note_result(context: RoundContext, *, succeeded: bool) -> None:
    files = snapshots.take(context)
    _leave_out_of_the_work(context, files)
    if succeeded:
        context.save_goal(set_up_from=_fingerprint(context, str(files or "")))


def _require_success(context: RoundContext, result: CommandResult) -> None:
    if result.exit_code != 0:
        _note_result(context, succeeded=False)
        require_start(result, f"`{context.environment.setup_command}`")
        raise RoundFailed(f"The board's set-up command {_failure(result)}")


def _failure(result: CommandResult) -> str:
    outcome = "timed out" if result.timed_out else f"failed with exit code {result.exit_code}"
    return f"{outcome}.\n{ending(result.output, 2000)}"


def _fingerprint(context: RoundContext, snapshot: str) -> str:
    """Returns a hash of the command, and of the files that it depends on as they are in the snapshot."""
    command = context.environment.setup_command
    files = context.store.files(Snapshot.parse(snapshot)) if snapshot else {}
    versions = [(path, files[path].id) for path in manifests_of(command, files)]
    return hashlib.sha256(ascii((command, versions)).encode()).hexdigest()


def _diff_of_manifests(context: RoundContext) -> str:
    """Returns the diff of what the set-up depends on, shortest first, so that no lock file crowds the rest out."""
    store, work = context.store, Snapshot.parse(context.round.after)
    edits = {edit.path: edit for edit in store.edits(Snapshot.parse(context.round.base), work)}
    changed = manifests_of(context.environment.setup_command, edits)
    diff = "".join(sorted((store.diff(store.without(work, [edits[path]]), work).patch for path in changed), key=len))
    diff = context.masker.clean(diff)
    return diff if len(diff) <= DIFF_IN_REQUEST else f"{diff[:DIFF_IN_REQUEST]}\n[The goal's diff has the rest.]"


def _leave_out_of_the_work(context: RoundContext, new: Snapshot | None) -> None:
    """What the set-up changed becomes part of `base` and `before`, so that no diff shows it as the agent's.

    Once the copy holds work, the set-up may be running an agent's code. Then only the files that it also wrote
    without any work are left out.
    """
    round, lineage = context.round, context.goal.lineage
    if not (new and round.so_far.before_set_up):
        return
    old, fields = Snapshot.parse(round.so_far.before_set_up), {}
    edits = context.store.edits(old, new)
    if Snapshot.parse(round.base).tree == old.tree:
        lineage.set_up_files = sorted({*lineage.set_up_files, *(printable(edit.path) for edit in edits)})
    elif others := [edit for edit in edits if printable(edit.path) not in lineage.set_up_files]:
        new = context.store.without(new, others)
    for name in ("base", "before"):
        files = Snapshot.parse(getattr(round, name))
        files = new if files == old else Snapshot.parse(copies.moved(context, str(files), old, new))
        fields[name] = str(replace(files, ignored=new.ignored) if files.ignored == old.ignored else files)
    with context.lease.writing():
        lineage.save(update_fields=["set_up_files"])
        context.save(**fields, progress=round.progress | {"before_set_up": ""})
