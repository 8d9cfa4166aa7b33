import os

import pytest

from gate.removal import discard_tree, remove_tree
from gate.snapshots import SnapshotError, copy_workspace
from tests.gate.snapshots.folders import ODD_NAMES, Link, Script, commit_all, contents, git, write
from tests.support.installation import eventually


def test_a_copy_is_whole_and_independent(workspace, tmp_path):
    write(workspace, dict.fromkeys(ODD_NAMES, "x") | {".gitignore": ".venv", "out": Link("../absent")})
    commit_all(workspace)
    write(workspace, {".venv/bin/tool": Script("run")})
    os.mkfifo(workspace / "pipe")
    copy = tmp_path / "copies/one"
    copy_workspace(workspace, copy)
    assert contents(copy) == contents(workspace)
    assert (copy / "-rf").stat().st_mtime_ns == (workspace / "-rf").stat().st_mtime_ns
    assert git(copy, "status", "--short") == b""
    write(copy, {"-rf": "edited"})
    copy_workspace(workspace, copy)
    assert ((copy / "-rf").read_text(), (workspace / "-rf").read_text()) == ("edited", "x")
    assert list(copy.parent.iterdir()) == [copy]


def test_a_copy_that_was_cut_short_starts_again(workspace, tmp_path):
    write(tmp_path, {"workspace/a": "1", ".copy.partial/stale": "x", ".copy.lock": ""})
    copy_workspace(workspace, tmp_path / "copy")
    assert contents(tmp_path / "copy") == {"a": "1"}


def test_a_failed_copy_leaves_no_destination(tmp_path):
    with pytest.raises(SnapshotError, match="could not be copied"):
        copy_workspace(tmp_path / "absent", tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_read_only_folders_are_copied_and_unreadable_files_left(workspace, tmp_path, unprivileged):
    write(workspace, {"module/a": "1", "secret": "x"})
    (workspace / "module").chmod(0o555)
    (workspace / "secret").chmod(0)
    copy_workspace(workspace, tmp_path / "copy")
    assert contents(tmp_path / "copy") == {"module/a": "1"}


def test_remove_tree_takes_closed_and_deep_folders_and_follows_no_symlink(workspace, tmp_path, unprivileged):
    write(tmp_path, {"outside/a": "1", "workspace/closed/a": "1", "workspace/out": Link("../outside")})
    (workspace / "closed").chmod(0)
    for depth in range(1, 1200):
        (workspace / ("d/" * depth)).mkdir()
    for _ in range(2):
        remove_tree(workspace)
    assert not workspace.exists()
    assert contents(tmp_path / "outside") == {"a": "1"}


def test_a_discarded_tree_is_gone_at_once_and_takes_along_what_a_crash_left(workspace, tmp_path):
    write(tmp_path, {"workspace/a/b": "1", "trash/left/c": "1"})
    for _ in range(2):
        discard_tree(workspace, trash=tmp_path / "trash")
        assert not workspace.exists()
    eventually(lambda: not any((tmp_path / "trash").iterdir()))


@pytest.mark.parametrize("may_link", [True, False])
def test_a_copy_shares_gits_objects_only_if_allowed_and_outlives_them(workspace, tmp_path, may_link):
    write(workspace, {"a": "1"})
    commit_all(workspace)
    git(workspace, "gc", "--quiet")
    copy_workspace(workspace, copy := tmp_path / "copy", may_link=may_link)
    shared = {path.suffix for path in copy.rglob("*") if path.is_file() and path.stat().st_nlink > 1}
    assert shared - {".rev"} == ({".pack", ".idx"} if may_link else set())
    remove_tree(workspace)
    assert git(copy, "show", "HEAD:a") == b"1"
