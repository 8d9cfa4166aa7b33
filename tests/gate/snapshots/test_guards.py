import contextlib
import os
import shutil
from itertools import count

import pytest

from gate.removal import remove_tree
from gate.snapshots import validate_glob
from tests.gate.snapshots.folders import ODD_NAMES, Crash, Link, contents, crash_at, write

TESTS = {"tests/test_a.py", "tests/unit/data.json"}
FILES = dict.fromkeys(
    [*TESTS, "src/tests/test_b.py", "src/app.py", "uv.lock", "web/yarn.lock", "app/[id]/page.tsx"], "real"
) | {"node_modules/.bin/jest": "real", "node_modules/x/tests/test_c.py": "real", ".gitignore": "node_modules"}


@pytest.fixture
def protect(store, workspace, tmp_path):
    def record(*globs):
        guard = store.guard(workspace, globs)
        return lambda: store.restore(workspace, globs, guard, keep_in=tmp_path / "kept")

    return record


@pytest.mark.parametrize(
    ("glob", "protected"),
    [
        ("tests", {*TESTS, "src/tests/test_b.py"}),
        ("tests/", {*TESTS, "src/tests/test_b.py"}),
        ("tests/**", TESTS),
        ("./tests", TESTS),
        ("tests/*.py", {"tests/test_a.py"}),
        ("**/test_*.py", {"tests/test_a.py", "src/tests/test_b.py"}),
        ("*.lock", {"uv.lock", "web/yarn.lock"}),
        ("./*.lock", {"uv.lock"}),
        ("*.{json,tsx}", {"tests/unit/data.json", "app/[id]/page.tsx"}),
        ("app/[id]/page.tsx", {"app/[id]/page.tsx"}),
        ("node_modules/.bin/jest", {"node_modules/.bin/jest"}),
        ("node_modules/**/*.py", {"node_modules/x/tests/test_c.py"}),
        ("**/node_modules/.bin", {"node_modules/.bin/jest"}),
        ("**", set(FILES)),
        (".", set(FILES)),
    ],
)
def test_a_glob_protects_what_people_expect(workspace, tmp_path, protect, glob, protected):
    write(workspace, FILES)
    restore = protect(glob)
    assert restore() == []
    write(workspace, dict.fromkeys(FILES, "fake"))
    assert restore() == restore() == sorted(protected)
    assert contents(workspace) == {path: FILES[path] if path in protected else "fake" for path in FILES}
    assert contents(tmp_path / "kept") == dict.fromkeys(protected, "fake")


def test_what_cannot_be_put_back_whole_says_so(workspace, protect):
    write(
        workspace, {"tests/lib/a": "1", "tests/lib/.git/HEAD": "1", "tests/module/.git": "gitdir: ..", "tests/b": "1"}
    )
    os.mkfifo(workspace / "tests/pipe")
    (workspace / "twin").hardlink_to(workspace / "tests/b")
    restore = protect("tests")
    write(workspace, {"tests/lib/.git/index": "as git status leaves it"})
    assert restore() == []
    remove_tree(workspace / "tests")
    partly = [f"tests/{path} (not wholly put back)" for path in ("b", "lib/.git", "pipe")]
    assert restore() == sorted([*partly, "tests/lib/a", "tests/module/.git"])
    assert set(contents(workspace)) == {"tests/lib/a", "tests/module/.git", "tests/b", "twin"}


def swap_for_symlink(path):
    path.rename(path.with_name("moved"))
    path.symlink_to("moved")


def replace(path, make):
    remove_tree(path)
    make(path)


TAMPERING = {
    "deleted": (lambda tests: shutil.rmtree(tests), ["src/tests/a"]),
    "added": (lambda tests: write(tests, {"new/conftest.py": "x"}), ["src/tests/new/conftest.py"]),
    "mode": (lambda tests: (tests / "a").chmod(0), ["src/tests/a"]),
    "closed folder": (lambda tests: tests.chmod(0), ["src/tests"]),
    "closed parent": (lambda tests: tests.parent.chmod(0), ["src"]),
    "hidden addition": (lambda tests: (write(tests, {"n/x": "x"}), (tests / "n").chmod(0)), ["src/tests/n/x"]),
    "hard link": (lambda tests: (tests.parent / "twin").hardlink_to(tests / "a"), ["src/tests/a"]),
    "folder to symlink": (swap_for_symlink, ["src/tests", "src/tests/a"]),
    "parent to symlink": (lambda tests: swap_for_symlink(tests.parent), ["src", "src/tests/a"]),
    "file to fifo": (lambda tests: replace(tests / "a", os.mkfifo), ["src/tests/a"]),
    "file to folder": (
        lambda tests: replace(tests / "a", lambda a: write(a, {"b": "x"})),
        ["src/tests/a", "src/tests/a/b"],
    ),
    "cache as symlink": (lambda tests: write(tests, {"__pycache__": Link("..")}), ["src/tests/__pycache__"]),
}


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_is_named_and_undone(workspace, protect, unprivileged, kind):
    tamper, paths = TAMPERING[kind]
    tests = workspace / "src/tests"
    write(tests, {"a": "real"})
    mode = (tests / "a").stat().st_mode
    restore = protect("src/tests/**")
    tamper(tests)
    assert restore() == restore() == paths
    assert list(tests.iterdir()) == [tests.resolve() / "a"]
    assert ((tests / "a").read_text(), (tests / "a").stat().st_mode, (tests / "a").stat().st_nlink) == ("real", mode, 1)


def test_caches_and_rewrites_with_the_same_bytes_do_not_count(workspace, protect):
    write(workspace, {"tests/a": "real"})
    restore = protect("tests")
    write(workspace, {"tests/a": "real", "tests/__pycache__/a.pyc": "x", "tests/.pytest_cache/v": "x", "src/b": "x"})
    assert restore() == []


def test_a_read_only_folder_is_restored_and_stays_read_only(workspace, protect, unprivileged):
    write(workspace, {"tests/a": "real"})
    (workspace / "tests").chmod(0o555)
    restore = protect("tests")
    write(workspace, {"tests/a": "fake"})
    assert restore() == ["tests/a"]
    assert (contents(workspace), (workspace / "tests").stat().st_mode & 0o777) == ({"tests/a": "real"}, 0o555)


def test_a_protected_symlink_protects_its_target_through_every_hop(workspace, protect):
    target = "node_modules/.pnpm/jest/bin/jest.js"
    links = {"node_modules/.bin/jest": Link("../jest/bin/jest.js"), "node_modules/jest": Link(".pnpm/jest")}
    write(workspace, links | {target: "real", "fake/bin/jest.js": "fake"})
    start, restore = contents(workspace), protect("node_modules/.bin/jest")
    write(workspace, {target: "fake"})
    replace(workspace / "node_modules/jest", lambda link: link.symlink_to("../fake"))
    assert restore() == [target, "node_modules/jest"]
    assert contents(workspace) == start


def test_a_linked_folder_is_protected_only_if_the_glob_names_the_link(workspace, tmp_path, protect):
    write(workspace, {"tests": Link("real"), "real/a": "1", "real/src": Link("../src"), "src/b": "1"})
    write(tmp_path, {"outside": "1", "workspace/real/out": Link("../../outside"), "workspace/real/loop": Link("loop")})
    restore = protect("tests/**")
    write(tmp_path, {"workspace/real/a": "2", "workspace/src/b": "2", "outside": "2"})
    assert restore() == ["real/a"]
    assert (tmp_path / "outside").read_text() == "2"


def test_a_symlink_added_on_the_way_to_a_protected_path_counts(workspace, protect):
    restore = protect("config/tests/**")
    write(workspace, {"other/tests/a": "x", "config": Link("other")})
    assert restore() == ["config"]
    assert contents(workspace) == {"other/tests/a": "x"}


def test_nothing_kept_is_overwritten_or_written_through(workspace, tmp_path, protect):
    write(tmp_path, {"workspace/tests/a": "real", "outside/a": "outside"})
    restore = protect("tests")
    replace(workspace / "tests", lambda link: link.symlink_to(tmp_path / "outside"))
    restore()
    for version in ("first", "second"):
        write(workspace, {"tests/a": version})
        restore()
    assert contents(tmp_path / "outside") == {"a": "outside"}
    assert {"first", "second"} < set(contents(tmp_path / "kept").values())


def test_odd_names_are_restored_and_reported_as_text(workspace, protect):
    write(workspace / "tests", dict.fromkeys(ODD_NAMES, "real"))
    restore = protect("tests")
    shutil.rmtree(workspace / "tests")
    assert "tests/caf\\xe9" in restore()
    assert contents(workspace / "tests") == dict.fromkeys(ODD_NAMES, "real")


def test_a_restore_after_a_crash_at_any_step_names_every_path(store, tmp_path, monkeypatch):
    start = {"tests/a": "real", "tests/in/b": "real"}
    for step in count():
        folder, kept, finished = tmp_path / f"workspace{step}", tmp_path / f"kept{step}", False
        write(folder, start)
        guard = store.guard(folder, ["tests"])
        shutil.rmtree(folder / "tests/in")
        write(folder, {"tests/a": "fake", "tests/new": "added"})
        with monkeypatch.context() as patch, contextlib.suppress(Crash):
            crash_at(patch, step)
            finished = store.restore(folder, ["tests"], guard, keep_in=kept)
        assert store.restore(folder, ["tests"], guard, keep_in=kept) == ["tests/a", "tests/in/b", "tests/new"]
        assert contents(folder) == start
        assert {"fake", "added"} <= set(contents(kept).values())
        if finished:
            break
    assert step > 8


def test_no_globs_cost_nothing(store, protect):
    assert protect()() == []
    assert not store.git_dir.exists()


@pytest.mark.parametrize(
    ("glob", "cause"),
    [
        ("", "empty"),
        ("  ", "empty"),
        ("/etc/passwd", "absolute"),
        ("~/tests", "absolute"),
        ("a/../../b", r"'\.\.'"),
        ("{a,..}/b", r"'\.\.'"),
        ("!tests/a", "negation"),
        ("tests\\unit", "backslash"),
        ("a\0", "NUL"),
        ("a" * 1001, "1,000 characters"),
        ("{a,b}" * 20, "at most 100"),
    ],
)
def test_a_bad_glob_is_refused_with_the_cause(glob, cause):
    with pytest.raises(ValueError, match=cause):
        validate_glob(glob)
