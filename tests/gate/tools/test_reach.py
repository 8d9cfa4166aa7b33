import os
from pathlib import Path

import pytest

from gate.sandbox import Access, Mode
from gate.tools import ToolError, disk
from tests.gate.sandbox.fixtures import CANARY, put

FILE_TOOLS = ["read", "glob", "grep", "write", "edit"]


def aimed_at(name, path):
    pattern = str(path) if name == "glob" else "canary"
    return {"path": str(path), "pattern": pattern, "content": "x", "old": CANARY, "new": "x"}


@pytest.mark.parametrize("name", FILE_TOOLS)
def test_closed_places_cannot_be_asked_for_by_any_spelling(host, call, needs, name):
    everything = Access(write_paths=("/",))
    for folder in (host.data, host.other, host.home):
        (host.workspace / folder.name).symlink_to(folder)
        relative = os.path.relpath(folder / "secret", host.workspace)
        for path in (folder / "secret", f"/{folder}/secret", relative, f"{folder.name}/secret", f"gone/../{relative}"):
            with pytest.raises(ToolError, match="cannot be asked for"):
                needs(name, **aimed_at(name, path))
            with pytest.raises(ToolError, match="cannot be asked for"):
                call(name, access=everything, **aimed_at(name, path))
        assert (folder / "secret").read_text() == CANARY


@pytest.mark.parametrize("path", ["/proc/self/environ", "/dev/zero", "/"])
def test_the_kernels_files_are_closed_under_any_root(host, needs, path):
    with pytest.raises(ToolError, match="cannot be asked for"):
        needs("grep", host.site(roots=(Path("/"),)), pattern="x", path=path)


@pytest.mark.parametrize("name", FILE_TOOLS)
def test_a_path_under_the_roots_needs_approval(host, call, needs, name):
    arguments = aimed_at(name, host.shared / "secret")
    access = needs(name, **arguments)
    assert access == Access(**{"write_paths" if name in ("write", "edit") else "read_paths": (arguments["path"],)})
    with pytest.raises(ToolError, match="no approval"):
        call(name, **arguments)
    assert "secret" in call(name, access=access, **arguments).replace(CANARY, "secret")


def test_a_link_swapped_in_after_approval_gains_nothing(host, call, needs):
    path = host.root / "report"
    access = needs("write", path=str(path), content="x")
    path.symlink_to(host.shared / "secret")
    with pytest.raises(ToolError, match="no approval"):
        call("write", access=access, path=str(path), content="x")
    assert (host.shared / "secret").read_text() == CANARY


def test_a_link_swapped_in_after_locating_is_not_followed(host):
    (host.workspace / "folder").symlink_to(host.home)
    with pytest.raises(NotADirectoryError), disk.open_file(host.workspace / "folder/secret"):
        pass
    with pytest.raises(NotADirectoryError):
        disk.replace_file(host.workspace / "folder/secret", b"x")


def test_a_write_does_not_pass_through_a_hard_link(host, call):
    (host.workspace / "linked").hardlink_to(host.home / "secret")
    call("write", path="linked", content="x")
    assert (host.home / "secret").read_text() == CANARY


def test_searches_pass_by_links_and_hidden_folders(host, call):
    (host.workspace / "link").symlink_to(host.home)
    (host.workspace / "file-link").symlink_to(host.home / "secret")
    found = call("grep", access=Access(read_paths=(str(host.root),)), pattern="canary", path="..")
    assert found == f"{host.shared}/secret:1:{CANARY}"


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", ".git", ".GIT/config", "alias/config"])
def test_git_is_readable_but_not_writable(host, call, path):
    put(host.workspace / ".git/config", "kept")
    (host.workspace / "alias").symlink_to(".git")
    with pytest.raises(ToolError, match="read but not changed"):
        call("write", path=path, content="x")
    assert call("read", path="alias/config") == "kept"


@pytest.mark.parametrize("mode", [Mode.READ_ONLY, Mode.THROWAWAY])
def test_only_writing_work_may_ask_to_write(host, call, needs, mode):
    site = host.site(mode=mode)
    with pytest.raises(ToolError):
        needs("write", site, path=str(host.shared / "new"), content="x")
    with pytest.raises(ToolError):
        needs("bash", site, command="true", writePaths=[str(host.shared)])
    call("write", site, path="~/result", content="x")
    assert (site.scratch / "result").read_text() == "x"


def test_read_only_work_cannot_write_the_workspace(host, needs):
    with pytest.raises(ToolError, match="read-only"):
        needs("write", host.site(mode=Mode.READ_ONLY), path="notes.txt", content="x")


def test_a_view_costs_nothing_until_the_first_write(host, call):
    site = host.site(mode=Mode.THROWAWAY)
    assert call("read", site, path="notes.txt") == "first\n"
    assert call("grep", site, pattern="first") == "notes.txt:1:first"
    assert not site.private.exists()
    call("edit", site, path="notes.txt", old="first", new="second")
    assert call("read", site, path="notes.txt") == "second\n"
    assert (host.workspace / "notes.txt").read_text() == "first\n"


def test_absolute_links_in_an_isolated_copy_lead_to_the_copy(host, call):
    folder = put(host.data / "isolated/notes.txt", "copy\n").parent
    (folder / "link").symlink_to(host.workspace / "notes.txt")
    call("write", host.site(folder=folder), path="link", content="changed")
    assert call("read", host.site(folder=folder), path=str(folder / "notes.txt")) == "changed"
    assert (host.workspace / "notes.txt").read_text() == "first\n"
