"""A project arrives whole or not at all, and nothing that it holds reaches outside the workspace."""

import gzip
import io
import os
import stat
import struct
import subprocess
import tarfile
import zipfile
import zlib

import pytest

from cybernetics import limits
from gate.files import staging
from gate.snapshots import Snapshot
from gate.workspace import store_of
from tests.support.driving import contents, does, ok, put, refused

SCRIPT = "#!/bin/sh\ntrue\n"


def named(name, content):
    """Django's own test files would cut a long name short."""
    file = io.BytesIO(content)
    file.name = name
    return file


def send(desk, *archives, files=(), **fields):
    parts = {"archives": [named(f"{n}.zip", each) for n, each in enumerate(archives)], "files": list(files)}
    return desk.api.client.post(f"/api/v1/boards/{desk.board.pk}/files", parts | fields)


def tar(*members):
    """Each is a name, or a name with its content, or with a type and the link's target."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for member in members:
            name, *rest = [member] if isinstance(member, str) else member
            info, content = tarfile.TarInfo(name), rest[0] if len(rest) == 1 else b""
            info.size = len(content)
            if len(rest) == 2:
                info.type, info.linkname = rest
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def link(name, target):
    return name, tarfile.SYMTYPE, target


def windows_zip(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.create_system, info.external_attr = 0, 0x20
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def mode(desk, path):
    return stat.S_IMODE((desk.folder / path).stat().st_mode)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    put(folder, {"run": SCRIPT, "sourced.sh": SCRIPT, "src/数据.csv": b"a,b\r\n\0", "key": "k"})
    (folder / "empty").mkdir()
    (folder / "run").chmod(0o755)
    (folder / "key").chmod(0o600)
    return folder


@pytest.mark.parametrize("command", ["tar -cf - project", "tar -czf - project", "tar -czf - -C project ."])
def test_a_tar_arrives_as_it_was_packed(desk, project, command):
    (project / "src/again").symlink_to("../run")
    os.link(project / "key", project / "same")
    ok(send(desk, subprocess.check_output(command.split(), cwd=project.parent)))
    assert contents(desk.folder) == contents(project)


def test_a_zip_from_a_mac_keeps_its_modes_and_names_what_is_left_out(desk, project):
    wanted = contents(project)
    put(project.parent, {"project/.git/config": "x", "project/.DS_Store": "x", "__MACOSX/project/._run": "x"})
    put(project, {"._key": "x"})
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path in sorted([project, *project.rglob("*"), *(project.parent / "__MACOSX").rglob("*")]):
            archive.write(path, str(path.relative_to(project.parent)).replace("数据", "******"))
    reply = ok(send(desk, packed.getvalue().replace(b"******", "数据".encode())))  # UTF-8, with no flag that says so
    assert contents(desk.folder) == wanted
    assert (reply["topFolders"], set(reply["leftOut"])) == (["project"], {".git", ".DS_Store", "__MACOSX", "._*"})


def test_a_zip_from_windows_keeps_its_names(desk):
    chinese = "数据.txt".encode("gbk")
    field = struct.pack("<BI", 1, zlib.crc32(chinese)) + "数据.txt".encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("Geb*hren.txt", "")
        member = zipfile.ZipInfo("****.txt")
        member.extra = struct.pack("<HH", 0x7075, len(field)) + field
        archive.writestr(member, "")
    sent = packed.getvalue().replace(b"****.txt", chinese).replace(b"Geb*", "Gebü".encode("cp850"))
    assert ok(send(desk, sent))["items"] == ["Gebühren.txt", "数据.txt"]


def test_a_script_that_comes_with_no_mode_can_be_run_by_a_protected_check(desk, model):
    archive = windows_zip({"app\\": "", "app\\run.sh": "test -f lib/a.py", "app\\lib\\a.py": "", "app\\tool": SCRIPT})
    reply = ok(send(desk, archive, files=[named("b.sh", b"")]))
    assert reply["items"] == ["b.sh", "run.sh", "lib/a.py", "tool"]
    assert reply["madeExecutable"] == ["b.sh", "run.sh", "tool"]
    assert mode(desk, "lib/a.py") == 0o644
    model.task = does()
    assert desk.run(checks=["./run.sh && ./tool"], protect=["run.sh"])["status"] == "met"


def test_a_tar_from_windows_says_nothing_about_modes(desk, project):
    for path in ("run", "key"):
        (project / path).chmod(0o666)
    ok(send(desk, subprocess.check_output(["tar", "-cf", "-", "run", "key"], cwd=project)))
    assert (mode(desk, "run"), mode(desk, "key")) == (0o755, 0o644)


def test_the_top_folder_can_be_kept_and_a_file_is_never_unpacked(desk):
    assert ok(send(desk, tar("tests/a"), keepTop=True, folder="in"))["items"] == ["in/tests/a"]
    assert ok(send(desk, tar("alone")))["items"] == ["alone"]
    assert ok(send(desk, files=[named("a.tar", tar("a"))])) == {"items": ["a.tar"]}


def test_replacing_is_said_first_and_keeps_a_mode_that_was_not_sent(desk):
    desk.put({"same": "same", "program": "old"})
    (desk.folder / "program").chmod(0o750)
    before, archive = contents(desk.folder), windows_zip({"same": "same", "program": "new", "added": ""})
    assert refused(send(desk, archive), 409).endswith("would replace 1 file: program")
    assert refused(send(desk, files=[named("same", b"other")], replace=False), 409)
    assert contents(desk.folder) == before
    assert ok(send(desk, archive, replace=True))["replaced"] == ["program"]
    assert (desk.text("program"), mode(desk, "program")) == ("new", 0o750)
    assert ok(send(desk, files=[named("same", b"other")]))["replaced"] == ["same"]


def test_a_projects_own_ignore_rules_hold(desk):
    ok(send(desk, tar((".gitignore", b"build/\n"), "build/out")))
    stored = desk.events("workspace.uploaded")[0]["data"]["after"]["snapshot"]
    assert list(store_of(desk.board).files(Snapshot.parse(stored))) == [".gitignore"]


def test_a_bad_archive_is_refused_whole_with_its_cause(desk, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    desk.put({"mine": "mine", "folder/inner": "mine", ".git/config": "mine"})
    (desk.folder / "out").symlink_to(outside)
    before, whole = contents(desk.folder), tar(("a", b"a" * 600), "b")
    locked = bytearray(windows_zip({"a": "a"}))
    locked[locked.index(b"PK\1\2") + 8] |= 1
    huge_header = tarfile.TarInfo("x")
    huge_header.type, huge_header.size = tarfile.XHDTYPE, 2**32
    for members, status, cause in [
        (["../up"], 422, "not a usable path"),
        ([f"{outside}/a"], 422, "not a usable path"),
        (["C:\\a"], 422, "not a usable path"),
        (["a\\..\\..\\b"], 422, "not a usable path"),
        (["caf\udce9"], 422, "not a usable path"),
        ([link("a", str(outside))], 422, "leads out"),
        ([link("a", "..")], 422, "leads out"),
        ([link("a", ".git/config")], 422, "leads out"),
        ([link("a", "out/x")], 422, "leads out"),
        ([link("a", "b/.."), link("b", ".")], 422, "leads out"),
        ([("a", tarfile.LNKTYPE, str(tmp_path / "private"))], 422, "leads out"),
        ([link("a", "folder"), "a/inner"], 422, "“a” comes twice"),
        (["a", "./a"], 422, "“a” comes twice"),
        (["a/b", "a\\b"], 422, "“a/b” comes twice"),
        (["out/a"], 409, "in the way"),
        (["folder"], 409, "in the way"),
        (["x" * 256], 422, "256 bytes, and the limit is 255"),
        (["d/" * 100 + "a"], 422, "100 folders, and the limit is 99"),
        (["folder123/" * 101], 413, "limit is 1,000"),
    ]:
        archive = tar(("mine", b"theirs"), "new/file", *members)
        assert cause in refused(send(desk, archive, replace=True), status), members
    for archive, cause in [
        (b"", "not a whole"),
        (b"Rar!\x1a\x07" * 200, "not a whole"),
        (whole[:1000], "not a whole"),
        (whole[:1536], "not a whole"),
        (whole[:1536] + b"damage" + whole[1542:], "not a whole"),
        (gzip.compress(whole)[:-8] + bytes(8), "not a whole"),
        (huge_header.tobuf(), "not a whole"),
        (windows_zip({"a": "a"})[:-30], "not a whole"),
        (windows_zip({"**": "a"}).replace(b"**", "数".encode("gbk")), "not in UTF-8"),
        (bytes(locked), "password"),
        (windows_zip({}), "no files"),
    ]:
        assert cause in refused(send(desk, archive), 422), archive[:20]
    assert contents(desk.folder) == before
    assert contents(outside) == contents(desk.board.data_folder / "incoming") == {}
    assert desk.events("workspace.uploaded") == []


def test_each_limit_is_named_and_holds_across_archives(desk, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 2**20)
    monkeypatch.setattr(limits, "UNPACKED_ITEMS", 3)
    half = bytes(2**19 + 1)
    for archives in [
        [windows_zip({"a": half}), windows_zip({"b": half})],
        [tar(("a", half), ("b", tarfile.LNKTYPE, "a"))],
        [gzip.compress(tar((".git/pack", half * 4), "a"))],
    ]:
        assert "limit of 1 MiB" in refused(send(desk, *archives), 413)
    for archive in (tar(*"abcd"), tar("a", "b/c/d/e/f")):
        assert "limit of 3 files and folders" in refused(send(desk, archive), 413)
    long = [named("x" * 255 + end, b"") for end in "ab"]
    assert "256 bytes, and the limit is 255" in refused(send(desk, files=long), 422)
    assert "limit is 255" in refused(send(desk, files=[named("x" * 256, b"")]), 422)
    assert contents(desk.folder) == {}
    assert len(ok(send(desk, tar("a", "b", "x" * 255)))["items"]) == 3


def test_a_disk_that_fills_up_leaves_the_workspace_as_it_was(desk, monkeypatch):
    def put_in(root, path, source):
        if path == "last":
            raise OSError(28, os.strerror(28))
        real(root, path, source)

    real = staging._put_in
    monkeypatch.setattr(staging, "_put_in", put_in)
    desk.put({"mine": "mine"})
    before = contents(desk.folder)
    assert "No space left" in refused(send(desk, tar("mine", "new/file", "last"), replace=True), 409)
    assert contents(desk.folder) == before
    assert ok(send(desk, tar("other")))
