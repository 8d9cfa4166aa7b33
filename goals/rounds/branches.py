"""A round whose work becomes a commit: its copy of the branch, what it takes in from others, and the commit."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cybernetics.errors import Refusal
from cybernetics.jobs.connections import release_connection
from gate.git.clones import Clone
from gate.git.mirror import BRANCH_PREFIX, Entries, Files, Mirror
from gate.git.objects import SUBMODULE
from gate.git.remotes import Unreachable
from gate.git.running import GitError
from gate.models import Repository
from gate.removal import remove_tree
from gate.snapshots import Snapshot
from gate.snapshots.values import printable, printable_paths
from gate.workspace import mirror_of, repository_of
from goals.actions.changes import named
from goals.models import Delivery
from goals.models.rounds import Incoming
from goals.repositories import local, upstream, writing
from goals.rounds.context import RoundContext, RoundFailed

Commits = dict[str, str]
"""New values for the commit ids of a `Delivery`."""

RETRY_SECONDS = 20
CI_DEFINITION = re.compile(
    r"\.(github|gitea|forgejo)/(workflows|actions)/|\.(gitlab|circleci|buildkite|woodpecker|teamcity)/"
    r"|(.*/)?([^/]*\.gitlab-ci\.ya?ml|Jenkinsfile[^/]*|action\.ya?ml)$"
    r"|(\.(travis|drone|woodpecker|cirrus|appveyor)|appveyor|cloudbuild|(azure|bitbucket)-pipelines)\.ya?ml$",
    re.IGNORECASE | re.DOTALL,
)
CI_CHANGED = "This changes CI definitions, which run with the repository's secrets: {}. A person has to confirm it."
NO_SUBMODULES = "Submodules cannot be changed, since each is a repository of its own: {}."
EMPTY_SUBMODULE = "The submodule {} stays empty. {}"
CONVERTED = "Git converts these files as .gitattributes says, so a clone's bytes differ from those verified: {}."
PURGED = (
    "The followed branch was rewritten, and {} still has commits that it dropped, which a merge would bring back. "
    "Delete that branch, then revise this goal: its work is kept, and is delivered without them."
)
NO_LFS = "Files in Git LFS are not fetched, and cannot be changed, since only their pointers are in the repository."


class RepositoryAway(Exception):
    """The repository is out of reach, and is waited for as a model's provider is."""

    retry_after = RETRY_SECONDS


def fetch(context: RoundContext, repository: Repository) -> str:
    """Returns the followed branch's head. Fails the round if the lineage's branch has commits that it purged."""
    mirror, delivery = mirror_of(context.board), context.delivery
    with _git_trouble():
        head = upstream.fetch(repository)
        remote = mirror.remote_tip(delivery.branch) if delivery and delivery.start else ""
        if delivery and remote and mirror.has_lost(head, mirror.common(remote, delivery.start)):
            raise RoundFailed(PURGED.format(delivery.branch))
    return head


def commit_result(context: RoundContext) -> None:
    """Commits a met round's changes, on top of the commit that its files started from. Nothing is pushed yet."""
    round = context.round
    delivery = context.delivery
    assert delivery
    mirror = mirror_of(context.board)
    release_connection()
    with _git_trouble():
        commit = _commit(context, mirror, delivery)
        unseen: Entries = {}  # the versions of files that neither the followed branch nor ours has had
        if commit:
            unpushed = mirror.changes(delivery.pushed or delivery.start, commit)
            unseen = {path: entry for path, entry in mirror.changes(delivery.start, commit).items() if path in unpushed}
        ci_files = printable_paths(filter(CI_DEFINITION.match, unseen))
        left_out = _left_out(context, mirror, commit) if commit else []
        files = mirror.contents(unseen).items()
        secret_files = printable_paths(
            path for path, file in files if file and context.masker.clean(file[1]) != file[1]
        )
    with context.lease.writing():
        delivery.change(result=commit, result_round=round, ci_files=ci_files, secret_files=secret_files)
        for warning in left_out:
            context.warn(warning)
        if ci_files and not round.in_terminal:
            context.warn(CI_CHANGED.format(named(ci_files)))


# The copy


def check_out(context: RoundContext, repository: Repository, folder: Path) -> Commits:
    """Fills the folder from the followed branch, or from our own while that holds work that is not merged."""
    head, mirror = fetch(context, repository), mirror_of(context.board)
    delivery, lineage = context.delivery, context.goal.lineage
    if delivery is None:
        with context.lease.writing():
            branch = BRANCH_PREFIX + lineage.goals.get(parent=None).pk
            delivery = Delivery.objects.create(board=context.board, lineage=lineage, branch=branch)
    remote, tip, pushed = mirror.remote_tip(delivery.branch), delivery.tip, delivery.pushed
    if afresh := delivery.state == Delivery.State.MERGED or not tip:
        base, start, tip, pushed = head, head, remote, remote
    else:
        if remote and tip == pushed:
            tip = pushed = remote
        base, start = tip, delivery.start if mirror.contains(tip, delivery.start) else mirror.common(tip, head) or head
    release_connection()
    with _cloning(context, repository) as clone:
        remove_tree(folder)
        folder.mkdir(parents=True)
        clone.check_out(base, folder, delivery.branch)
    if mirror.uses_lfs(base):
        context.warn(NO_LFS)
    return {"base": base, "start": start, "tip": tip, "pushed": pushed} | ({"squashed": ""} if afresh else {})


def reset_to_last_commit(context: RoundContext, folder: Path) -> Commits:
    """Takes a person's uncommitted changes out of the copy. What git ignores stays, so that its tools still work."""
    store, mirror = context.store, mirror_of(context.board)
    with _git_trouble():
        head = local.fetch_head(context.board)
    now, committed = store.snapshot(folder), mirror.entries(head)
    found = {path: (version.mode, version.id) for path, version in store.files(now).items()}
    submodules = tuple(f"{path}/" for path in mirror.submodules(head))
    paths = (path for path in committed.keys() | found.keys() if not f"{path}/".startswith(submodules))
    differing = {path: committed.get(path) for path in paths if committed.get(path) != found.get(path)}
    target = store.with_files(now, mirror.checked_out(head, differing))
    store.apply(folder, current=now, target=target)
    if target.tree != now.tree:
        context.warn("The folder has uncommitted changes. They stay there, and this goal works without them.")
    return {"base": head, "start": head}


# What others have done meanwhile


def incoming(context: RoundContext, repository: Repository) -> Incoming | None:
    """Returns others' commits on our branch, since nothing can be pushed without them. Else the followed branch's."""
    checks = context.checks_landed_in_plan()
    head, mirror, delivery = fetch(context, repository), mirror_of(context.board), context.delivery
    assert delivery
    remote = mirror.remote_tip(delivery.branch)
    if (remote and not mirror.contains(delivery.tip, remote)) or mirror.has_lost(remote, delivery.pushed):
        new, known = remote, delivery.pushed
        commits = {"tip": remote, "pushed": remote, "start": mirror.common(remote, head) or delivery.start}
    elif delivery.squashed:
        new, known, commits = head, delivery.squashed, {"start": head, "squashed": ""}
    elif head != delivery.start:
        new, known, commits = head, delivery.start, {"start": head}
    else:
        return None
    if mirror.has_lost(new, known):  # what it has lost is not ours to bring back, in the files or as an ancestor
        common = known
        commits |= {"tip": remote, "pushed": remote}
    else:
        common = mirror.common(new, delivery.start, delivery.tip) or delivery.base

    files_of = partial(files_at, context, known=delivery.base, files=_files_of_base(context, delivery))
    files = files_of(new)
    base = files_at(context, commits["start"], known=new, files=Snapshot.parse(files))
    return Incoming(files_of(common), files, base=base, checks=checks, commits=commits | {"base": new})


def files_at(context: RoundContext, commit: str, *, known: str, files: Snapshot) -> str:
    """Returns a snapshot of the commit, given the `files` of a `known` one."""
    if commit == known:
        return str(files)
    repository = repository_of(context.board)
    assert repository
    with _cloning(context, repository) as clone:
        changed = clone.changes(known, commit)
    return str(context.store.with_files(files, changed))


def _files_of_base(context: RoundContext, delivery: Delivery) -> Snapshot:
    """Returns the files of `delivery.base`, as set up. A round's own base lacks what our branch already holds."""
    base, lineage = Snapshot.parse(context.round.base), context.goal.lineage
    if delivery.base == delivery.start:
        return base
    edits = context.store.edits(Snapshot.parse(lineage.copy_base), base)
    return context.store.without(base, [edit for edit in edits if printable(edit.path) not in lineage.set_up_files])


def replace_history(context: RoundContext, commit: str) -> None:
    repository, delivery = repository_of(context.board), context.delivery
    assert repository
    assert delivery
    with _cloning(context, repository) as clone:
        clone.replace_history(commit, context.round.folder, delivery.branch)


# The commit


def _commit(context: RoundContext, mirror: Mirror, delivery: Delivery) -> str:
    """Commits the round's work, and returns the commit's id. Returns nothing if there is nothing to deliver."""
    round, tip, start = context.round, delivery.tip, delivery.start
    edits = context.store.edits(_files_of_base(context, delivery), Snapshot.parse(round.after))
    files = {edit.path: (new.mode, new.read()) if (new := edit.after) and new.read else None for edit in edits}
    if not files and delivery.base == start and delivery.state in ("", Delivery.State.MERGED):
        return ""
    submodules = tuple(f"{path}/" for path in mirror.submodules(delivery.base))
    if inside := [path for path in files if f"{path}/".startswith(submodules)]:
        raise RoundFailed(NO_SUBMODULES.format(named(printable_paths(inside))))
    if mirror.contains(tip, start):
        parents = [tip]
    else:
        parents = [start] if mirror.contains(start, tip) or not tip else [tip, start]
    author, repository = local.author_for(context.board), repository_of(context.board)
    trailers = [f"Cybernetics-Goal: {round.goal_id}"]
    if repository and repository.sign_off:
        trailers.append(f"Signed-off-by: {author}")
    commit = mirror.commit(
        base=delivery.base,
        files={**_moved_submodules(mirror, delivery.base, parents), **files},
        parents=parents,
        message=mirror.with_trailers(context.masker.clean(writing.commit_message(delivery, round)), trailers),
        author=author,
        at=round.created_at,
    )
    if large := mirror.in_lfs(commit, [path for path, file in files.items() if file]):
        raise RoundFailed(f"{NO_LFS} Changed: {named(printable_paths(large))}.")
    if len(parents) == 1 and not mirror.changes(parents[0], commit):
        commit = parents[0]
    return "" if commit in (start, delivery.squashed) else commit


def _left_out(context: RoundContext, mirror: Mirror, commit: str) -> list[str]:
    """Returns a warning for each way in which the files that were verified are more than a clone of the commit."""
    round, found = context.round, context.store.files(Snapshot.parse(context.round.after))
    ids = {path: version.id for path, version in found.items()}
    # Ids only narrow it down, since the repository may use another hash.
    suspects: Entries = {
        path: entry for path, entry in mirror.entries(commit).items() if entry and entry[1] != ids.get(path)
    }

    def differs(path: str, committed: bytes) -> bool:
        if (version := found.get(path)) and version.read:
            return version.read() != committed
        return not os.path.lexists(round.folder / path)

    changed = {path for path, file in mirror.checked_out(commit, suspects).items() if file and differs(path, file[1])}
    edited = {edit.path for edit in context.store.edits(Snapshot.parse(round.base), Snapshot.parse(round.after))}
    diff = round.whole_diff
    kinds = {
        "changes to files that git ignores": [] if diff.get("onlyInstalled") else diff.get("ignored", []),
        "changes that no agent made, such as the set-up's": printable_paths(changed - edited),
    }
    warnings = [f"{writing.LEFT_OUT} {kind}: {named(paths)}." for kind, paths in kinds.items() if paths]
    if converted := printable_paths(changed & edited):
        warnings.append(CONVERTED.format(named(converted)))
    return warnings


def _moved_submodules(mirror: Mirror, base: str, parents: list[str]) -> Files:
    """No snapshot holds a pointer, so one that someone else moved on a parent has to be carried over."""
    moved = (mirror.changes(common, each) for each in parents if (common := mirror.common(base, each)))
    entries = {path: entry for changes in moved for path, entry in changes.items()}
    return {path: (SUBMODULE, entry[1].encode()) for path, entry in entries.items() if entry and entry[0] == SUBMODULE}


@contextmanager
def _cloning(context: RoundContext, repository: Repository) -> Iterator[Clone]:
    clone = upstream.clone_of(repository)
    with _git_trouble(), clone.mirror.locked():
        yield clone
    for path, cause in clone.missing.items():
        context.warn(context.masker.clean(printable(EMPTY_SUBMODULE.format(path, cause))))


@contextmanager
def _git_trouble() -> Iterator[None]:
    try:
        yield
    except Unreachable as outage:
        raise RepositoryAway(str(outage)) from None
    except (Refusal, GitError) as error:
        raise RoundFailed(str(error)) from None
