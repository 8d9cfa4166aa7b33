import os

import pytest

from gate.tools import ToolError, files
from tests.gate.sandbox.fixtures import put


def test_write_makes_folders_and_keeps_a_files_mode(host, call):
    assert call("write", path="a/b/run.sh", content="好\n") == "Wrote 4 bytes to a/b/run.sh."
    script = host.workspace / "a/b/run.sh"
    script.chmod(0o750)
    call("write", path=str(script), content="")
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("", 0o750)
    assert list(script.parent.iterdir()) == [script]


def test_read_pages(host, call):
    put(host.workspace / "long", "".join(f"{n}\n" for n in range(1, 2501)))
    assert call("read", path="long").endswith("2000\n[Lines 1 to 2000. Read on with offset 2001.]")
    assert call("read", path="long", offset=2499, limit=2) == "2499\n2500\n"
    with pytest.raises(ToolError, match="fewer than 2501 lines"):
        call("read", path="long", offset=2501)


def test_read_cuts_a_huge_line_and_goes_on(host, call):
    put(host.workspace / "wide", "x" * 3_000_000 + "\nnext\n")
    text = call("read", path="wide")
    assert len(text) < files.READ_BYTES + 200
    assert "line cut" in text
    assert call("read", path="wide", offset=2) == "next\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b"\xef\xbb\xbfa\r\nb\r\n", "a\nb\n"), (b"caf\xe9", "caf\ufffd"), (b"", "empty"), (b"\x89PNG\0", "binary")],
)
def test_read_takes_files_as_they_are_saved(host, call, content, expected):
    put(host.workspace / "file", content)
    assert expected in call("read", path="file")


@pytest.mark.parametrize(
    ("path", "cause"),
    [(".", "folder"), ("pipe", "not a regular file"), ("loop", "too many"), ("notes.txt/x", "Not a directory")],
)
@pytest.mark.parametrize("name", ["read", "write", "edit"])
def test_what_is_not_a_file_is_explained(host, call, name, path, cause):
    os.mkfifo(host.workspace / "pipe")
    (host.workspace / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match=cause):
        call(name, path=path, content="x", old="a", new="b")


def test_a_missing_file_is_named_in_full(call):
    with pytest.raises(ToolError, match=r"src/gone\.py: No such file"):
        call("read", path="src/gone.py")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc\n", b"x\n\\1\nc\n"),
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"\xef\xbb\xbfx\r\n\\1\r\nc\r\n"),
        (b"\xe9\r\na\nb\nc\n", b"\xe9\r\nx\n\\1\nc\n"),
    ],
    ids=["plain", "windows", "mixed"],
)
def test_edit_changes_nothing_but_the_match(host, call, before, after):
    path = put(host.workspace / "file", before)
    call("edit", path="file", old="a\nb", new="x\n\\1")
    assert path.read_bytes() == after


@pytest.mark.parametrize(
    ("old", "message"),
    [("absent", "not found"), ("x  =  1", "different spacing"), ("x = 1", r"2 times \(lines 1, 3\)")],
)
def test_edit_explains_zero_or_several_matches(host, call, old, message):
    path = put(host.workspace / "file", "x = 1\n\nx = 1\n")
    with pytest.raises(ToolError, match=message):
        call("edit", path="file", old=old, new="y")
    assert path.read_text() == "x = 1\n\nx = 1\n"


def test_edit_replaces_all_within_the_size_limit(host, call):
    path = put(host.workspace / "file", "a" * 5000)
    with pytest.raises(ToolError, match="grow past"):
        call("edit", path="file", old="a", new="b" * 5000, replaceAll=True)
    assert call("edit", path="file", old="a", new="b", replaceAll=True) == "Replaced 5000 matches in file."
    assert path.read_text() == "b" * 5000
