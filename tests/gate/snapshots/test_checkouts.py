"""In every shape of checkout, a snapshot holds what git would add, and so does one of an isolated copy."""

import os

import pytest

from gate.snapshots import Store, copy_workspace
from tests.gate.snapshots.folders import commit_all, git, write

PROJECT = {".gitignore": "*.log\n/src/out\n", "src/a": "1", "src/tracked.log": "1", "other/b": "1", "top.log": "1"}
LATER = dict.fromkeys(["new", "new.log", "private", "out/x", "src/out/x", "src/new", "src/new.log"], "2")
SUBMODULE = ("-c", "protocol.file.allow=always", "submodule", "add", "--force")


def project(folder, *options):
    write(folder, PROJECT | {f"src/{'long' * 40}/{number}.log": "1" for number in range(2)})
    git(folder, "init", *options)
    commit_all(folder)
    return folder


def plain(*commands, init=()):
    def make(top):
        folder = project(top / "project", *(option.format(top) for option in init))
        for command in commands:
            git(folder, *command.split())
        return folder

    return make


def linked_worktree(top):
    git(project(top / "project"), "worktree", "add", top / "linked")
    return top / "linked"


def submodule(top):
    git(project(top / "outer"), *SUBMODULE, project(top / "project"), "lib")
    return top / "outer/lib"


SHAPES = {
    "plain": plain(),
    "linked worktree": linked_worktree,
    "submodule": submodule,
    "subfolder": lambda top: project(top / "project") / "src",
    "subfolder of a linked worktree": lambda top: linked_worktree(top) / "src",
    "separate git dir": plain(init=["--separate-git-dir={}/elsewhere"]),
    "sha256": plain(init=["--object-format=sha256"]),
    "index version 4": plain("update-index --index-version 4"),
    "split index": plain("update-index --split-index"),
    "split sha256 index": plain("update-index --index-version 4 --split-index", init=["--object-format=sha256"]),
    "sparse checkout": plain("sparse-checkout init --cone", "sparse-checkout set src"),
    "sparse index": plain("sparse-checkout init --cone --sparse-index", "sparse-checkout set src"),
}


def as_git_sees(folder):
    names = os.fsdecode(git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")).split("\0")
    return {name for name in names if (folder / name).is_file()}


def stored(tmp_path, workspace):
    """The copy comes first, so that it has nothing to learn from the workspace's snapshot."""
    store = Store(tmp_path / "data/store", attached=workspace)
    (tmp_path / "data/empty").mkdir(parents=True, exist_ok=True)
    copy_workspace(workspace, tmp_path / "data/copy")
    copied, snapshot = store.snapshot(tmp_path / "data/copy"), store.snapshot(workspace)
    assert copied.tree == snapshot.tree
    return {change.path for change in store.diff(store.snapshot(tmp_path / "data/empty"), snapshot).files}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return tmp_path / "home"


@pytest.mark.parametrize("shape", SHAPES)
def test_a_snapshot_holds_what_git_would(tmp_path, shape):
    folder = SHAPES[shape](tmp_path)
    write(folder, LATER | {os.fsdecode(git(folder, "rev-parse", "--git-path", "info/exclude").strip()): "private\n"})
    found = stored(tmp_path, folder)
    assert found == as_git_sees(folder)
    assert {"tracked.log", "src/tracked.log"} & found
    assert not {"private", "new.log"} & found


def test_inner_repositories_have_their_own_rules(tmp_path):
    outer = project(tmp_path / "outer")
    write(outer, {".gitignore": "vendor\nnew\n"})
    git(outer, *SUBMODULE, project(tmp_path / "project"), "vendor/lib")
    inner = ("vendor/lib", project(outer / "nested").name)
    for path in inner:
        write(outer / path, LATER)
    expected = {f"{path}/{name}" for path in inner for name in as_git_sees(outer / path)}
    assert stored(tmp_path, outer) == as_git_sees(outer) | expected
    assert {"vendor/lib/new", "vendor/lib/top.log", "nested/new"} <= expected


def test_a_repository_that_ignores_the_whole_workspace_has_no_say(tmp_path):
    write(tmp_path / "dotfiles", {".gitignore": "*", "notes/a": "1"})
    git(tmp_path / "dotfiles", "init")
    assert stored(tmp_path, tmp_path / "dotfiles/notes") == {"a"}


@pytest.mark.parametrize(
    "files", [{".config/git/ignore": "new"}, {".gitconfig": '[core]\nexcludesFile = "~/my rules"', "my rules": "new"}]
)
def test_the_users_own_rules_hold_in_an_attached_folder_only(tmp_path, home, store, files):
    write(home, files)
    folder = project(tmp_path / "project")
    write(folder, {"new": "1"})
    assert "new" not in stored(tmp_path, folder)
    managed = Store(tmp_path / "managed")
    assert managed.read(managed.snapshot(folder), "new") == b"1"


@pytest.mark.parametrize("length", [0, 11, 80, 200])
def test_a_damaged_index_does_not_stop_a_snapshot(tmp_path, length):
    folder = project(tmp_path / "project")
    os.truncate(folder / ".git/index", length)
    assert "src/a" in stored(tmp_path, folder)
