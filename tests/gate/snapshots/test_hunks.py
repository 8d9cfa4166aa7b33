import random

from gate.git import running
from gate.snapshots import diffs
from tests.gate.snapshots.folders import Link, Script, write

LINES = ["\n", "}\n", "def a():  \r\n", f"class {'x' * 73} y:\n", f"_{'é' * 50}\n", "$a\v\n", "\x85\n", "\0\n", "end"]


def test_a_small_edit_starts_no_git(store, workspace, monkeypatch):
    write(workspace, {"a": "1\n2\n", "gone": "1\n"})
    before = store.snapshot(workspace)
    (workspace / "gone").unlink()
    write(workspace, {"a": "1\n3\n", "in/new": Script("1\n")})
    monkeypatch.delattr(running, "stream")
    assert "@@ -1,2 +1,2 @@\n 1\n-2\n+3\n" in store.diff(before, store.snapshot(workspace)).patch


def test_the_patch_is_the_one_that_git_makes(store, workspace, monkeypatch):
    chance, before = random.Random(0), store.snapshot(workspace)
    files = {name: [] for name in ("a.b", "a/b", "a0")}

    def line():
        return chance.choices([f" {chance.random()}\n", *LINES], weights=[200, *[8] * 6, 1, 1, 1])[0]

    for _ in range(150):
        for name in chance.sample(sorted(files), chance.choice([1, 1, 2])):
            lines, at = files[name], chance.randint(0, len(files[name]))
            lines[at : at + chance.randint(0, 3)] = [line() for _ in range(chance.randint(0, 5))]
            (workspace / name).unlink(missing_ok=True)
            if chance.random() < 0.1:
                lines.clear()
            else:
                write(workspace, {name: chance.choices(["".join(lines), Script("1\n"), Link("1\n")], [50, 1, 1])[0]})
        after = store.snapshot(workspace)
        with monkeypatch.context() as patch:
            patch.setattr(diffs, "simple_patch", lambda _, changes: None if changes else ([], b""))
            by_git = store.diff(before, after)
        assert store.diff(before, after) == by_git
        before = after
