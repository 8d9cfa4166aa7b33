import os
import re

import pytest

from gate.tools import ToolError
from gate.tools.read import READ_BYTES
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
    assert len(text) < READ_BYTES + 200
    assert "line cut" in text
    assert call("read", path="wide", offset=2) == "next\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b"\xef\xbb\xbfa\r\nb\r\n", "a\nb\n"), (b"caf\xe9", "caf\\xe9"), (b"", "empty"), (b"\x89PNG\0", "binary")],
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


@pytest.mark.parametrize("numbers", [False, True])
@pytest.mark.parametrize("room", [300, 6000])
def test_a_narrowed_read_fits_and_leads_through_the_whole_file(host, call, room, numbers):
    text = "".join(f"line {n}\n" for n in range(1200)) + "宽 wide" * 2000 + "\nlast"
    put(host.workspace / "file", text.replace("\n", "\r\n").encode("utf-8-sig"))
    read, offset, column = "", 1, 1
    while True:
        page = call("read", path="file", room=room, offset=offset, column=column, lineNumbers=numbers)
        assert len(page) <= room
        resumed = f"[From column {column}.]\n"
        assert page.startswith(resumed) == (column > 1)
        page = page.removeprefix(resumed)
        assert page.startswith(f"{offset}┆") == numbers
        note = re.search(r"(\n\[A long|\[Lines).* offset (\d+)(?: and column (\d+))?\.\]$", page)
        read += re.sub(r"(?m)^\d+┆", "", page[: note.start() if note else None])
        if not note:
            break
        offset, column = int(note[2]), int(note[3] or 1)
    assert read == text
    with pytest.raises(ToolError, match="Line 2 has fewer than 50 characters"):
        call("read", path="file", offset=2, column=50)


@pytest.mark.parametrize("tool", ["write", "edit"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\nc", b"\xef\xbb\xbfa\r\nx\r\ny\r\nc"),
        (b"\xef\xbb\xbfa\nb\n", b"\xef\xbb\xbfa\nx\ny\n"),
        (b"a\r\r\nb\r\r\n", b"a\r\r\nx\r\r\ny\r\r\n"),
        (b"\na\r\nb\r\n\r\nc\n\nd\re\n\r\n", b"\na\r\nx\r\ny\r\n\r\nc\n\nd\re\n\r\n"),
    ],
    ids=["windows", "bom", "doubled", "mixed"],
)
def test_a_file_that_is_read_and_changed_keeps_its_form(host, call, tool, before, after):
    path = put(host.workspace / "file", before)
    path.chmod(0o751)
    text = call("read", path="file")
    call("write", path="file", content=text)
    assert path.read_bytes() == before
    changed = text.replace("b", "x\ny")
    call(tool, path="file", content=changed, old=text, new=changed)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (after, 0o751)


def test_write_says_what_it_kept_and_can_be_told_not_to(host, call):
    path = put(host.workspace / "file", b"\xef\xbb\xbfa\r\n")
    assert call("write", path="file", content="\ufeffb\r\n").endswith("keeping its line endings and BOM.")
    assert path.read_bytes() == b"\xef\xbb\xbfb\r\n"
    call("write", path="file", content="b\n", exact=True)
    assert path.read_bytes() == b"b\n"


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("中文", "gbk"), ("café", "latin-1"), ("中文", "utf-16"), ("a", "utf-16-le"), ("a", "utf-32")],
)
def test_every_tool_says_when_a_file_is_not_utf8_and_none_corrupts_it(host, call, word, encoding):
    data = ("x = 1\n" * 3000 + f"name = {word}\n").encode(encoding)
    path = put(host.workspace / "file", data)
    for said in (
        call("read", path="file"),
        call("read", path="file", offset=3001),
        call("grep", pattern=word, path="file"),
    ):
        assert "not utf-8" in said.lower()
        assert "\ufffd" not in said
    for tool, old, new in [
        ("write", "", ""),
        ("edit", "name", "名"),
        ("edit", word + "好", "b"),
        ("edit", "\\xe9", "e"),
    ]:
        with pytest.raises(ToolError, match="file is not UTF-8"):
            call(tool, path="file", content="x = 2\n", old=old, new=new)
    assert path.read_bytes() == data


def test_ascii_is_edited_in_another_encoding_unless_it_is_part_of_a_character(host, call):
    path = put(host.workspace / "file", "表 = 1\n".encode("shift_jis"))
    with pytest.raises(ToolError, match="not UTF-8"):
        call("edit", path="file", old="\\", new="/")
    assert "not UTF-8" in call("edit", path="file", old=" = 1", new=" = 2")
    assert path.read_bytes() == "表 = 2\n".encode("shift_jis")


def test_what_read_adds_does_not_reach_a_file(host, call):
    path = put(host.workspace / "file", "a\n\nb\n")
    numbered = call("read", path="file", lineNumbers=True)
    assert numbered == "1┆a\n2┆\n3┆b\n"
    for tool, arguments in [
        ("write", {"path": "file", "content": f"top\n{numbered}"}),
        ("write", {"path": "copy", "content": numbered}),
        ("edit", {"path": "file", "old": "1┆a", "new": "c"}),
        ("edit", {"path": "file", "old": "a", "new": "1┆c"}),
    ]:
        with pytest.raises(ToolError, match="line numbers"):
            call(tool, **arguments)
    with pytest.raises(ToolError, match="more follows"):
        call("write", path="file", content=call("read", path="file", limit=1))
    assert path.read_text() == "a\n\nb\n"


def test_a_file_that_looks_numbered_can_be_written(host, call):
    call("write", path="table", content="1\ta\n2: b\n3|c\n     4\td\n")
    call("write", path="table", content="1┆a\n", exact=True)
    call("write", path="table", content="1┆a\n2┆b\n")
    call("edit", path="table", old="2┆b", new="2┆c")
    with pytest.raises(ToolError, match="line numbers"):
        call("write", path="table", content=call("read", path="table", lineNumbers=True))
    assert (host.workspace / "table").read_text() == "1┆a\n2┆c\n"
