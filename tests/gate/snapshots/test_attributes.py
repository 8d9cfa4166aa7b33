"""An undo or a merge leaves a path as it should be in every respect, or the diff names it."""

import os
import stat
import subprocess
from dataclasses import replace

import pytest

from gate.snapshots import MergeConflict, copy_workspace
from tests.gate.snapshots.folders import commit_all, contents, git, undo, write

START = """
mkdir -p empty/inner private shared full; echo 1 | tee a key private/b full/c $'odd\\n.' > shared/d; ln -s a link
chmod 600 key; chmod 700 private; chmod 775 shared; chmod 664 shared/d; echo logs > .gitignore; mkdir logs
"""
WORK = [
    "rm -r empty logs",
    "mkdir -p new/empty; mkdir -m 700 mine",
    "rm key",
    "rm -r private shared",
    "chmod 644 key; chmod 600 a odd*; chmod 755 private; chmod 750 full .",
    "chmod 700 key; echo 2 >> key",
    "echo 2 > empty/inner/file",
    "rm full/c",
    "rm -r empty; echo 2 > empty",
    "rm key link; mkdir key link",
    "rm -r private; ln -s full private",
    "echo 2 > full/new; chmod 555 full",
    "(umask 77; mkdir secret; echo 2 > secret/token)",
]


def shell(folder, script):
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True, umask=0o022)


def everything(folder):
    modes = {
        str(path.relative_to(folder)): stat.filemode(path.lstat().st_mode) for path in [folder, *folder.rglob("*")]
    }
    return modes, contents(folder)


def play(store, folder, script):
    before = store.snapshot(folder)
    shell(folder, script)
    return before, store.snapshot(folder)


@pytest.mark.parametrize("work", [*WORK, "chmod 0 full", "mkdir -p new/__pycache__; touch new/a new/__pycache__/a"])
def test_an_undo_gives_everything_back(store, workspace, unprivileged, work):
    shell(workspace, START)
    start = everything(workspace)
    before, after = play(store, workspace, work)
    diff = store.diff(before, after)
    assert diff.total_files or diff.attributes or diff.ignored
    target = store.revert(after, before=before, after=after)
    for _ in range(2):
        store.apply(workspace, current=after, target=target)
        assert everything(workspace) == start


@pytest.mark.parametrize("work", WORK)
def test_a_merge_brings_everything_over(store, workspace, tmp_path, unprivileged, work):
    shell(workspace, START)
    copy_workspace(workspace, tmp_path / "copy")
    base, theirs = play(store, tmp_path / "copy", work)
    ours = store.snapshot(workspace)
    store.apply(workspace, current=ours, target=store.plan(base=base, ours=ours, theirs=theirs))
    assert everything(workspace) == everything(tmp_path / "copy")


def test_a_merge_makes_no_repository_and_no_hollow_folder(store, workspace, tmp_path):
    copy_workspace(workspace, tmp_path / "copy")
    base, theirs = play(store, tmp_path / "copy", "mkdir -p lib .venv; echo 'gitdir: ..' > lib/.git; >.venv/pyvenv.cfg")
    store.apply(workspace, current=base, target=store.plan(base=base, ours=store.snapshot(workspace), theirs=theirs))
    assert [path.name for path in workspace.rglob("*")] == ["lib"]
    assert store.diff(base, theirs).repositories == ["lib/.git"]


def test_what_a_person_did_since_stays(store, workspace):
    shell(workspace, START)
    before, after = play(store, workspace, "chmod 640 key; mkdir made; rm -r empty; echo 2 > a")
    assert store.diff(before, after).attributes == ["empty/", "empty/inner/", "key", "made/"]
    shell(workspace, "chmod 400 key; echo mine | tee made/mine > empty; chmod 600 a; mkdir later")
    expected = everything(workspace)[0]
    undo(store, workspace, before, after)
    assert everything(workspace)[0] == expected


def test_a_conflict_leaves_a_locked_folder_locked(store, workspace):
    shell(workspace, START)
    before, after = play(store, workspace, "echo 2 > full/c; chmod 555 full")
    target = store.revert(after, before=before, after=after)
    write(workspace, {"full/c": "mine"})
    untouched = everything(workspace)
    with pytest.raises(MergeConflict):
        store.apply(workspace, current=after, target=target)
    assert everything(workspace) == untouched


def test_an_ignored_file_that_was_only_reported_keeps_its_permissions(store, workspace):
    shell(workspace, "echo .env > .gitignore; echo key > .env; chmod 600 .env")
    start, before = everything(workspace), store.snapshot(workspace)
    undo(store, workspace, before, store.snapshot(workspace, include=[".env"]))
    assert everything(workspace) == start


@pytest.mark.parametrize(
    ("work", "named"),
    [
        ("rm -rf lib", {"repositories": ["lib/.git"]}),
        (
            "git -C lib -c user.name=a -c user.email=a@example.com commit -qm b --allow-empty",
            {"repositories": ["lib/.git"]},
        ),
        ("git init -q new", {"repositories": ["new/.git"]}),
        ("git -C lib status", {}),
        ("echo 2 > twin", {"ties": ["one", "twin"]}),
        ("rm setid", {"ties": ["setid"]}),
        ("rm pipe .env", {"ignored": [".env", "pipe"]}),
    ],
)
def test_what_cannot_be_given_back_is_named(store, workspace, work, named):
    shell(workspace, "mkdir lib; touch lib/a one setid .env; ln one twin; chmod u+s setid; mkfifo pipe")
    write(workspace, {".gitignore": ".env"})
    commit_all(workspace / "lib")
    diff = store.diff(*play(store, workspace, work)).to_json()
    assert {kind: diff[kind] for kind in ("repositories", "ties", "ignored") if diff[kind]} == named


def test_a_deleted_submodule_comes_back_with_its_history(store, workspace, tmp_path):
    write(tmp_path, {"origin/a": "1"})
    commit_all(tmp_path / "origin")
    git(workspace, "init")
    git(workspace, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "origin", "lib")
    before, after = play(store, workspace, "rm -r lib")
    store.prune([str(before), str(after)], grace_seconds=0)
    store.apply(workspace, current=after, target=store.revert(after, before=before, after=after))
    assert git(workspace / "lib", "log", "--format=%s") == b"Start\n"
    assert store.diff(before, after).repositories == []


def test_snapshots_without_notes_are_undone_by_their_files_alone(store, workspace):
    shell(workspace, START)
    start = contents(workspace)
    before, after = (replace(each, attributes="") for each in play(store, workspace, "rm a; mkdir n; touch n/b"))
    assert store.diff(before, store.snapshot(workspace)).attributes == []
    undo(store, workspace, before, after)
    assert (contents(workspace), os.path.lexists(workspace / "n"), (workspace / "empty").is_dir()) == (
        start,
        False,
        True,
    )
