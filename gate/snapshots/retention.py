"""Dropping what no snapshot or guard needs any more. The caller holds the store's lock alone."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gate.removal import remove_tree
from gate.snapshots import packs
from gate.snapshots.guards import Guard
from gate.snapshots.index import Index
from gate.snapshots.objects import Objects
from gate.snapshots.trees import FOLDER
from gate.snapshots.values import Snapshot, SnapshotError


def prune(objects: Objects, keep: Iterable[str], grace_seconds: float) -> int:
    git_dir = objects.git_dir
    roots = {*keep, *_recent(git_dir, grace_seconds), *_latest(git_dir)} - {""}
    live = _reachable(objects, roots)
    dropped = [path for path in git_dir.glob("objects/??/*") if path.parent.name + path.name not in live]
    for path in dropped:
        path.unlink()
    unpacked = sum(pack.keep_only(live, drafts=objects.drafts) for pack in list(packs.found_in(objects.pack_folder)))
    for path in objects.pack_folder.glob("*.pack"):
        if not path.with_suffix(".idx").exists():  # a kill came between the two
            path.unlink()
    for path in git_dir.glob("restores/*"):
        if path.name.partition("-")[0] not in roots:
            path.unlink()
    for path in objects.drafts.iterdir():
        remove_tree(path)
    return len(dropped) + unpacked


def _recent(git_dir: Path, grace_seconds: float) -> Iterable[str]:
    """Ids handed out so lately that their holder may not have saved them yet."""
    for path in git_dir.glob("recent/*"):
        if time.time() - path.stat().st_mtime < grace_seconds:
            yield path.name
        else:
            path.unlink()


def _latest(git_dir: Path) -> Iterable[str]:
    """The last snapshot of each folder that still exists, which its next one builds on."""
    for path in git_dir.glob("indexes/*"):
        index = Index.load(path)
        if index.folder and Path(index.folder).exists():
            yield index.snapshot
        else:
            path.unlink()


def _reachable(objects: Objects, roots: set[str]) -> set[str]:
    live: set[str] = set()
    trees: set[str] = set()
    waiting: list[str] = []
    for root in roots:
        if ":" in root:
            snapshot = Snapshot.parse(root)
            waiting += filter(None, [snapshot.tree, snapshot.ignored, snapshot.attributes])
        else:
            with suppress(SnapshotError):  # dropped earlier
                originals = Guard.load(objects, root).originals.values()
                live |= {root, *(original.oid for original in originals if original.oid)}
    while waiting:
        if (tree := waiting.pop()) not in trees:
            trees.add(tree)
            with suppress(SnapshotError):
                entries = objects.tree(tree).take_all().values()
                live.update(oid for _, oid in entries)
                waiting += [oid for mode, oid in entries if mode == FOLDER]
    return live | trees
