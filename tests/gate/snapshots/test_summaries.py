import pytest

from gate.snapshots.summaries import folded
from tests.gate.snapshots.folders import commit_all, statuses, write


def many(folder, count=30):
    return {f"{folder}/package{number % 3}/file{number}": "x\n" for number in range(count)}


def diff_of(store, workspace, start, changes):
    write(workspace, start)
    before = store.snapshot(workspace)
    write(workspace, changes)
    return store.diff(before, store.snapshot(workspace))


@pytest.mark.parametrize("rules", ["", ".venv\nenv\nnode_modules\n"])
def test_an_install_is_one_line_and_cuts_nothing_short_whether_or_not_git_ignores_it(store, workspace, rules):
    installed = many(".venv/lib", 250) | many("web/node_modules") | many("env/lib/site-packages")
    installed |= {".venv/pyvenv.cfg": "", "env/pyvenv.cfg": ""}
    diff = diff_of(store, workspace, {".gitignore": rules, "a.py": "1\n"}, installed | {"a.py": "2\n"})
    assert diff.ignored == [".venv/: 251 files", "env/: 31 files", "web/node_modules/: 30 files"]
    assert (statuses(diff), diff.truncated, diff.only_installed) == ({"a.py": "modified"}, False, True)
    assert (diff.ignored_paths, diff.total_ignored) == (dict.fromkeys(installed, "added"), 312)


@pytest.mark.parametrize(("edited", "calm"), [("node_modules/jest/cli", False), ("node_modules/.lock.json", True)])
def test_an_edit_is_named_beside_an_install(store, workspace, edited, calm):
    diff = diff_of(store, workspace, {edited: "real"}, many("node_modules") | {edited: "changed"})
    assert (diff.ignored, diff.only_installed) == ([edited, "node_modules/: 30 files"], calm)


def test_a_build_is_folded_and_is_no_install(store, workspace):
    diff = diff_of(store, workspace, {".gitignore": "dist\n.env"}, many("web/dist") | {".env": "x"})
    assert (diff.ignored, diff.only_installed) == (["web/dist/: 30 files", ".env"], False)


def test_packages_that_git_tracks_or_a_rule_asks_for_are_stored(store, workspace):
    write(workspace, {"node_modules/tracked": "1", "fixture/.gitignore": "!node_modules"})
    commit_all(workspace)
    diff = diff_of(store, workspace, {}, {"node_modules/tracked": "2", "fixture/node_modules/new": "2"})
    assert statuses(diff) == {"node_modules/tracked": "modified", "fixture/node_modules/new": "added"}


def test_the_lines_are_few_and_account_for_every_path():
    lines = folded([f"folder{number:03}/a.log" for number in range(100)])
    assert (len(lines), lines[0], lines[-1]) == (40, "folder000/a.log", "…/: 61 files")
    assert folded([f"{number}.log" for number in range(1200)]) == ["./: 1,200 files"]
