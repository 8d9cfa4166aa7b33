import os
from dataclasses import replace

import pytest

from cybernetics.errors import Interrupted
from gate.tools import ToolError, search, walk
from tests.gate.sandbox.fixtures import put


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", ["a.py"]),
        ("**/*.py", ["a.py", "src/b.py", "src/deep/c.py"]),
        ("./src/**", ["src/b.py", "src/b.ts", "src/deep/", "src/deep/c.py"]),
        ("src/*.{py,ts}", ["src/b.py", "src/b.ts"]),
        ("src", ["src/b.py", "src/b.ts", "src/deep/"]),
        ("src/b.py", ["src/b.py"]),
        ("node_modules/**/*.py", ["node_modules/m/d.py"]),
        ("gone/*", ["No matches."]),
        ("**/" * 200 + "c.py", ["src/deep/c.py"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_glob(host, call, pattern, expected):
    for name in ("a.py", "src/b.py", "src/b.ts", "src/deep/c.py", "node_modules/m/d.py"):
        put(host.workspace / name)
    assert call("glob", pattern=pattern).splitlines() == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "^one$"}, ["a.py:1:one", "src/b.ts:1:one"]),
        ({"pattern": "(?i)TWO", "path": "a.py"}, ["a.py:3:two two"]),
        ({"pattern": "one", "glob": "*.ts"}, ["src/b.ts:1:one"]),
        ({"pattern": "^$"}, ["a.py:2:"]),
        ({"pattern": r"one\s+two"}, ["No matches."]),
    ],
)
def test_grep(host, call, arguments, expected):
    put(host.workspace / "a.py", b"\xef\xbb\xbfone\r\n\r\ntwo two\r\n")
    put(host.workspace / "src/b.ts", "one")
    put(host.workspace / "binary", b"one\n\0")
    os.mkfifo(host.workspace / "pipe")
    assert call("grep", **arguments).splitlines() == expected


def test_grep_counts_lines_in_a_large_file_and_shows_the_match_in_a_long_one(host, call):
    put(host.workspace / "big", "line\n" * 200_000 + "x" * 5000 + "needle" + "x" * 5000)
    found = call("grep", pattern="needle")
    assert found.startswith("big:200001:…x")
    assert "needle" in found
    assert len(found) < 300


def test_results_are_bounded(host, call):
    put(host.workspace / "many", "hit\n" * 1000)
    lines = call("grep", pattern="hit").splitlines()
    assert len(lines) == search.MAX_RESULTS + 1
    assert "Narrow the search" in lines[-1]


def test_a_catastrophic_pattern_is_cut_short(host, call, monkeypatch):
    monkeypatch.setattr(search, "MATCH_SECONDS", 0.05)
    put(host.workspace / "file", "a" * 200 + "!")
    assert "took too long" in call("grep", pattern="^(a|aa)+$")


def test_a_search_ends_at_its_deadline_or_when_cancelled(call, monkeypatch):
    with pytest.raises(Interrupted):
        call("glob", pattern="**", alive=lambda: False)
    monkeypatch.setattr(walk, "SEARCH_SECONDS", 0)
    assert "incomplete" in call("glob", pattern="**")


@pytest.mark.parametrize(
    ("name", "pattern", "message"),
    [
        ("grep", "(", "not a valid"),
        ("grep", "(" * 900 + ")" * 900, "not a valid"),
        ("grep", "((a{99}){99}){99}", "too large"),
        ("glob", "{a,b}" * 30, "alternatives"),
    ],
    ids=["broken", "nested", "repeats", "braces"],
)
def test_unusable_patterns_are_refused(call, name, pattern, message):
    with pytest.raises(ToolError, match=message):
        call(name, pattern=pattern)


def test_a_name_that_is_not_utf8_is_listed_as_text(host, call):
    put(host.workspace / os.fsdecode(b"caf\xe9.md"))
    assert call("glob", pattern="*.md") == "caf?.md"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("app/[sku]/*.tsx", ["app/[sku]/page.tsx", "app/s/page.tsx"]),
        ("app/\\[sku\\]/*.tsx", ["app/[sku]/page.tsx"]),
        ("app/[sku]/[[...rest]]/[ab].{ts,js}", ["app/[sku]/[[...rest]]/a.ts"]),
        ("app/[^x]/*", ["app/s/page.tsx"]),
        ("**/[id].*", ["app/[id].ts"]),
        ("app/{a,b}/*", ["app/{a,b}/c"]),
    ],
)
def test_brackets_match_themselves_too(host, call, pattern, expected):
    for name in ("[sku]/page.tsx", "s/page.tsx", "[sku]/[[...rest]]/a.ts", "[id].ts", "{a,b}/c"):
        put(host.workspace / "app" / name, "hit")
    assert call("glob", pattern=pattern).splitlines() == expected
    assert call("grep", pattern="hit", glob=pattern).splitlines() == [f"{name}:1:hit" for name in expected]


def test_a_folder_with_brackets_is_a_folder_like_any_other(host, call):
    folder = put(host.workspace / "[sku]/page.tsx", "hit").parent
    assert call("glob", pattern="[sku]") == "[sku]/page.tsx"
    assert call("grep", pattern="hit", path="[sku]") == "[sku]/page.tsx:1:hit"
    site = replace(host.site(), workspace=folder, folder=folder)
    assert call("glob", site, pattern=f"{folder}/*.tsx") == "page.tsx"


@pytest.mark.parametrize("block", [4, 9, 1000])
@pytest.mark.parametrize("context", [1, 3])
def test_grep_shows_each_line_around_the_matches_once(host, call, monkeypatch, block, context):
    monkeypatch.setattr(search, "BLOCK_CHARACTERS", block)
    hits = (1, 9, 10, 12, 25, 29)
    put(host.workspace / "f", "".join("hit\n" if n in hits else f"{n}\n" for n in range(1, 31)))
    near = [n for n in range(1, 31) if any(abs(n - hit) <= context for hit in hits)]
    expected = [f"f:{n}:hit" if n in hits else f"f-{n}-{n}" for n in near]
    assert call("grep", pattern="hit", context=context).splitlines() == expected


def test_grep_names_the_files_of_a_folder_that_are_not_utf8(host, call):
    for encoding in ("gbk", "utf-16"):
        put(host.workspace / encoding, "name 中\n".encode(encoding))
    note = "[Not UTF-8, so matches may be missing: gbk, utf-16.]"
    assert call("grep", pattern="中").splitlines() == ["No matches.", note]
    assert call("grep", pattern="name").splitlines() == ["gbk:1:name \\xd6\\xd0", note]


@pytest.mark.parametrize(("name", "pattern"), [("glob", "*.py"), ("grep", "hit")])
def test_a_narrowed_search_fits_and_says_what_it_left_out(host, call, name, pattern):
    for n in range(100):
        put(host.workspace / f"{n}.py", "hit")
    whole, part = call(name, pattern=pattern), call(name, pattern=pattern, room=300)
    *lines, note = part.splitlines()
    assert 200 < len(part) <= 300
    assert lines == whole.splitlines()[: len(lines)]
    assert f"first {len(lines)} of 100 " in note
    assert call(name, pattern=pattern, room=1500) == whole
