import pytest

from cybernetics.errors import Invalid
from gate.prove.repository import TARGET_VARIABLES, Repository
from gate.prove.trial import Trial
from tests.gate.snapshots.folders import git, write
from tests.prove.projects import BASE, CALC, FIX, commit, repository, stamps


@pytest.fixture(autouse=True)
def away_from_ci(monkeypatch):
    for name in TARGET_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def changed(tmp_path_factory):
    def changed(folder, base=None, head=None):
        trial = Trial(folder, base, head, tmp_path_factory.mktemp("scratch"), lambda: True)
        return {edit.path: edit.status for edit in trial.change.edits}

    return changed


def test_the_change_is_all_since_the_merge_base_but_what_is_ignored_or_installed(tmp_path, changed):
    project = repository(tmp_path, BASE | {".gitignore": "*.log\n", "old.py": "", "same.py": ""})
    git(project, "switch", "main")
    commit(project, {"later.py": ""})
    git(project, "switch", "work")
    commit(project, {"calc.py": FIX["calc.py"]})
    write(project, {"new é.py": "", "same.py": "", "run.log": "", "node_modules/a/a.js": "", "venv/pyvenv.cfg": ""})
    (project / "old.py").unlink()
    before = stamps(project)

    assert changed(project) == {"calc.py": "modified", "new é.py": "added", "old.py": "deleted"}
    assert changed(project, head="work") == {"calc.py": "modified"}
    assert changed(project, "main~", "main") == {"later.py": "added"}
    assert stamps(project) == before


def test_line_ends_that_git_converts_are_no_change(tmp_path, tmp_path_factory):
    project = repository(tmp_path, {".gitattributes": "*.py eol=crlf\n", "calc.py": CALC.replace("\n", "\r\n")})
    write(project, {"calc.py": FIX["calc.py"].replace("\n", "\r\n")})

    [edit] = Trial(project, None, None, tmp_path_factory.mktemp("scratch"), lambda: True).change.edits

    assert edit.before.read() == CALC.replace("\n", "\r\n").encode()


def test_a_worktree_and_a_default_branch_of_any_name(tmp_path, changed):
    project = repository(tmp_path / "project", branch="production")
    git(project, "switch", "production")
    git(project, "worktree", "add", tmp_path / "beside", "work")
    write(tmp_path / "beside", {"calc.py": FIX["calc.py"]})

    assert changed(tmp_path / "beside") == {"calc.py": "modified"}
    git(project, "branch", "third")
    with pytest.raises(Invalid, match="Name the base"):
        changed(tmp_path / "beside")


def test_a_ci_runner_has_a_detached_head_and_names_the_target(tmp_path, changed, monkeypatch):
    origin, clone = repository(tmp_path / "origin", branch="release"), tmp_path / "clone"
    git(origin, "branch", "other")
    commit(origin, FIX)
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", origin.as_uri(), clone)
    git(clone, "switch", "--detach")
    git(clone, "remote", "set-head", "origin", "--delete")
    monkeypatch.setenv("GITHUB_BASE_REF", "release")

    with pytest.raises(Invalid, match=r"shallow clone.*--unshallow"):
        changed(clone)
    git(clone, "fetch", "--unshallow")
    assert changed(clone).keys() == FIX.keys()
    assert changed(clone, "release").keys() == FIX.keys()


def test_what_cannot_be_compared_is_named(tmp_path, changed):
    with pytest.raises(Invalid, match="is not in a git repository"):
        Repository(tmp_path, tmp_path)
    git(tmp_path, "init")
    with pytest.raises(Invalid, match="no commit yet"):
        Repository(tmp_path, tmp_path)
    project = repository(tmp_path / "project")
    with pytest.raises(Invalid, match="no branch or commit named --all"):
        changed(project, "--all")
    git(project, "switch", "--orphan", "apart")
    commit(project, FIX)
    with pytest.raises(Invalid, match="no history in common"):
        changed(project)


def test_a_submodule_that_points_at_another_commit_is_named(tmp_path, tmp_path_factory):
    project = repository(tmp_path)
    library = repository(project / "library")
    git(project, "add", "library")
    git(project, "commit", "-m", "Add the library")

    def moved(base, head=None):
        return Trial(project, base, head, tmp_path_factory.mktemp("scratch"), lambda: True).moved_submodules

    commit(project, FIX)
    assert moved("HEAD~") == []
    commit(library, FIX)
    before = stamps(project)
    assert (moved("HEAD~"), moved("HEAD~", "HEAD"), moved("main", "HEAD")) == (["library"], [], ["library"])
    assert stamps(project) == before
