import os
import subprocess

import pytest

from gate.sandbox import Access, Backend, Mode
from gate.snapshots import copy_workspace
from tests.gate.sandbox.fixtures import CANARY, put

READS = "git log -1 --format=%s && git status --short . && git diff --name-only --relative && git show HEAD:./code.txt"
SEEN = "Begin\n M code.txt\ncode.txt\nold\n"


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@example.com", "protocol.file.allow=always"]
    options = [part for setting in settings for part in ("-c", setting)]
    subprocess.run(["git", "-C", folder, *options, *arguments], check=True, capture_output=True)


def repository(folder, *options, content="old\n", code="code.txt"):
    put(folder / code, content)
    git(folder, "init", *options)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Begin")
    return folder


def ordinary(root):
    return repository(root / "work")


def linked_worktree(root):
    git(repository(root / "main"), "worktree", "add", root / "work")
    return root / "work"


def worktree_of_a_bare_repository(root):
    git(root, "clone", "--bare", repository(root / "origin"), "bare.git")
    git(root / "bare.git", "worktree", "add", root / "work")
    return root / "work"


def submodule(root):
    git(repository(root / "outer"), "submodule", "add", repository(root / "origin"), "work")
    return root / "outer/work"


def subfolder(root):
    put(root / "outer/.gitignore", "*.log\n")
    put(root / "outer/sibling.txt")
    put(root / "outer/apps/work/ignored.log")
    return repository(root / "outer", code="apps/work/code.txt") / "apps/work"


def subfolder_of_a_worktree(root):
    subfolder(root)
    git(root / "outer", "worktree", "add", root / "linked")
    return root / "linked/apps/work"


def separate_git_folder(root):
    return repository(root / "work", "--separate-git-dir", root / "store")


def alternates(root):
    git(root, "clone", "--shared", repository(root / "origin"), "middle")
    git(root, "clone", "--shared", "middle", "work")
    return root / "work"


SHAPES = [
    ordinary,
    linked_worktree,
    worktree_of_a_bare_repository,
    submodule,
    subfolder,
    subfolder_of_a_worktree,
    separate_git_folder,
    alternates,
]


def site_at(host, workspace, **changes):
    return host.site(**{"workspace": workspace, "folder": workspace} | changes)


@pytest.mark.parametrize("shape", SHAPES)
def test_git_reads_work_in_every_shape_of_checkout(host, shape):
    workspace = shape(host.root)
    put(workspace / "code.txt", "new\n")
    assert host.run(READS, site_at(host, workspace)).output == SEEN
    if host.backend is Backend.LANDLOCK:
        return
    assert host.run("git status --short", site_at(host, workspace)).output == " M code.txt\n"
    copy_workspace(workspace, host.data / "copy")
    assert host.run(READS, site_at(host, workspace, folder=host.data / "copy")).output == SEEN
    for fresh_view in (False, True):
        assert host.run(READS, site_at(host, workspace, mode=Mode.THROWAWAY), fresh_view=fresh_view).output == SEEN
    access = Access(write_paths=(str(host.root),))
    assert "Read-only file system" in host.run("git branch made", site_at(host, workspace), access=access).output


@pytest.mark.parametrize("shape", [ordinary, linked_worktree])
def test_submodules_inside_are_readable_and_guarded(bubblewrap, shape):
    workspace = shape(bubblewrap.root)
    git(workspace, "submodule", "add", repository(bubblewrap.root / "library"), "absorbed")
    git(workspace, "submodule", "add", repository(workspace / "embedded"), "embedded")
    for name in ("absorbed", "embedded"):
        put(workspace / name / "code.txt", "new\n")
        result = bubblewrap.run(f"cd {name}; {READS}; ! (git branch made || mv .git x)", site_at(bubblewrap, workspace))
        assert (result.output[: len(SEEN)], result.exit_code) == (SEEN, 0)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give files away")
def test_another_users_repository_is_readable(host):
    workspace = ordinary(host.root)
    put(workspace / "code.txt", "new\n")
    subprocess.run(["chown", "-R", "4242:4242", workspace], check=True)
    assert host.run(READS, site_at(host, workspace)).output == SEEN


def test_a_worktree_of_another_boards_repository_gets_its_history_but_not_its_files(host):
    git(repository(host.other), "worktree", "add", host.root / "work")
    put(host.other / "unsaved", "private")
    result = host.run(f"cat {host.other}/unsaved 2>/dev/null; git log --format=%s", site_at(host, host.root / "work"))
    assert result.output == "Begin\n"


@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize(
    "plant", ["echo gitdir: {} > .git", "ln -s {} .git", "echo gitdir: {}/worktrees/linked > .git"]
)
def test_a_planted_name_shares_no_other_checkouts_repository(bubblewrap, plant, used_before):
    host = bubblewrap
    if used_before:
        host.run("true")
    for victim in (host.data, host.other, host.shared):
        git(repository(victim), "worktree", "add", victim / "linked")
        subprocess.run(f"rm -f .git; {plant.format(victim / '.git')}", shell=True, cwd=host.workspace, check=True)
        assert host.run(f"ls {victim}/.git/HEAD || git show HEAD:secret").exit_code != 0


def test_what_cannot_point_back_is_not_shared_once_an_agent_could_have_named_it(host):
    store = host.root / "store"
    repository(host.root / "victim", "--separate-git-dir", store, content=CANARY)
    for plant in (f"echo gitdir: {store} > .git", f"git init -q; echo {store}/objects > .git/objects/info/alternates"):
        assert host.run(plant).exit_code == 0
        assert host.run(f"ls {store}/objects").exit_code != 0
        subprocess.run(["rm", "-rf", host.workspace / ".git"], check=True)


def test_a_repository_around_the_workspace_must_track_it_and_lie_under_the_roots(host):
    workspace = subfolder(host.root)
    assert host.run("git log", site_at(host, workspace, roots=(workspace,))).exit_code != 0
    untracked = put(host.root / "outer/new/notes.txt").parent
    assert host.run("git log", site_at(host, untracked)).exit_code != 0


def test_odd_files_in_place_of_gits_do_not_stop_a_command(host):
    os.mkfifo(host.workspace / ".git")
    put(host.workspace / ".gitmodules", b"path = .\npath = ../..\npath = /\npath = a\0\xff\npath = " + b"x" * 5000)
    assert host.run("echo ran").output == "ran\n"
