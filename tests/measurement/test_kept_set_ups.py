"""A set-up runs once for what it depends on, and later goals start from its result."""

import threading
import time

import pytest
from django.conf import settings

from cybernetics.errors import Interrupted
from gate.manifests import inputs_of
from gate.sandbox import run_command
from gate.snapshots import Version, discard_copy, set_ups
from gate.snapshots.set_ups import SET_UPS, SetUp
from gate.workspace import can_mount_layers
from goals.models import Round
from goals.rounds.context import A_SLOT
from tests.repositories.origins import Following, Origin
from tests.repositories.test_plain_git import with_submodule
from tests.support.driving import by_round, does, put
from tests.support.installation import eventually
from tests.support.scripts import runs

pytestmark = [pytest.mark.processes, pytest.mark.once]

PROJECT = {".gitignore": ".venv/\nlocal\n", "requirements.txt": "lib-1\n", "source": "one\n"}
# Like pip, it writes the folder's own path into what it installs.
INSTALL = (
    "mkdir -p .venv/lib; (cd .venv/lib; seq 1100 | xargs touch); cp source requirements.txt .venv; "
    'echo "cat $PWD/.venv/source" > .venv/tool; ln -s "$PWD/.venv/lib" .venv/link; date +%N | tee .venv/run > built'
)
RUN = "cat .venv/run"


def seen(desk, command=RUN):
    """What a check prints before the work of a new goal, which is not met and so lands nothing."""
    return desk.step(checks=[f"{command}; false"])["baseline"][0]["output"]


def kept(desk):
    return list((desk.board.data_folder / "copies" / SET_UPS).glob("*-*"))


@pytest.fixture
def project(desk):
    desk.put(PROJECT)
    desk.change_board(environment={"setup": INSTALL})


@pytest.mark.parametrize(
    ("command", "files", "is_plain"),
    [
        ("python3 -m venv .venv && .venv/bin/python -m pip install -q -r requirements.txt pytest", {}, True),
        ("(cd web && npm ci --no-audit) &&\nmkdir -p node_modules && echo '*' > node_modules/.gitignore", {}, True),
        ('GOPATH="$PWD/.deps/node_modules" go mod download -modcacherw', {}, True),
        ("npm ci", {"package.json": '{"main": "./a.js", "dependencies": {"a": "^1"}}'}, True),
        ("npm ci", {"package.json": '{"scripts": {"prepare": "tsc"}}'}, False),
        ("npm ci", {"package.json": '{"dependencies": {"a": "file:lib"}}'}, False),
        ("npm ci", {"package.json": '{"devDependencies": {"a": "../a"}}'}, False),
        ("npm ci", {"binding.gyp": ""}, False),
        ("pip install -r requirements.txt", {"requirements.txt": "a\n-e .\n"}, False),
        ("pip install -r requirements.txt", {"requirements.txt": "libs/a\n"}, False),
        *((command, {}, False) for command in ("pip install .", "pip install -e .", "pip install libs/a", "make")),
        *((command, {}, False) for command in ("npm ci && npm run build", "npm install ./a", "sh get.sh", "uv sync")),
    ],
)
def test_only_plain_installs_depend_on_less_than_the_whole_tree(command, files, is_plain):
    texts = {".nvmrc": "", "requirements.txt": "a==1  # see https://example.com/a\n", "src/a.py": ""} | files
    inputs = inputs_of(command, {path: Version(0o100644, "", text.encode) for path, text in texts.items()}, {})
    assert inputs == (sorted(texts.keys() - {"src/a.py"}) if is_plain else None)


def test_an_installers_variable_that_points_into_the_project_makes_all_of_it_count():
    files = {"wheels/a.whl": Version(0o100644, "", bytes)}
    found = [inputs_of("pip install a", files, {"PIP_FIND_LINKS": place}) for place in ("./wheels/", "/srv/wheels")]
    assert found == [None, []]


def test_later_goals_start_from_it_and_none_can_spoil_it(sandbox, project, desk, model):
    look = f"{RUN} built; sh .venv/tool; ls .venv/link/7"
    model.task = runs(f"{look}; echo spoilt | tee .venv/source > .venv/run; rm .venv/link/7")
    rounds = [desk.step(checks=["false"])["rounds"][0] for _ in range(3)]
    [output] = {request.results[0] for request in model.asked("task") if request.results}
    assert ("\none\n.venv/link/7" in output, [round["diff"]["files"] for round in rounds]) == (True, [[]] * 3)
    own_files = [(round.folder / ".venv/lib/8").exists() for round in Round.objects.all()]
    assert own_files == [not can_mount_layers()] * 3


def test_it_runs_again_when_anything_that_it_may_read_has_changed(project, desk):
    runs_seen = [seen(desk), seen(desk)]
    desk.put({"source": "two\n"})
    runs_seen.append(seen(desk))
    desk.put({"local": "ignored\n"})
    runs_seen.append(seen(desk))
    desk.change_board(environment={"secrets": {"TOKEN": "a-secret-of-the-board"}})
    runs_seen.append(seen(desk))
    assert (runs_seen[0] == runs_seen[1], len(set(runs_seen))) == (True, 4)


def test_a_plain_install_outlasts_changes_to_the_source_of_a_followed_repository(team, model):
    origin = Origin(team.root / "origin", PROJECT)
    desk = Following(team, url=str(origin.folder))
    desk.change_board(environment={"setup": "mkdir -p .venv && echo '*' > .venv/.gitignore"})
    counts = []
    for files in ({"source": "two\n"}, {"source": "three\n"}, {"requirements.txt": "lib-2\n"}):
        origin.commit(files)
        assert seen(desk, "cat .venv/.gitignore") == "*\n"
        counts.append(len(kept(desk)))
    assert counts == [1, 1, 2]


def test_a_repository_with_a_submodule_shares_it_too(team, model):
    origin, library = Origin(team.root / "origin", PROJECT), Origin(team.root / "library", {"code": ""})
    with_submodule(origin, "lib", "../library", library.git("rev-parse", "HEAD"))
    desk = Following(team, url=str(origin.folder))
    desk.change_board(environment={"setup": "test -e lib/code && mkdir .venv && date +%N > .venv/run"})
    assert (seen(desk), len(kept(desk))) == (seen(desk), 1)


def test_a_goal_says_that_it_waits_while_another_runs_it(project, desk, monkeypatch):
    turn, said = SetUp.turn, []

    def after_another(set_up, waiting):
        waiting()
        said.append(Round.objects.get().waits_for)
        return turn(set_up, waiting)

    def restore(_set_up):
        said.append(Round.objects.get().waits_for)
        return True

    monkeypatch.setattr(SetUp, "turn", after_another)
    monkeypatch.setattr(SetUp, "restore", restore)
    desk.step(checks=["false"])
    assert said == [A_SLOT, ""]


def test_over_the_workspaces_own_install_it_is_shared_until_that_changes(project, desk):
    desk.put({f".venv/own/{number}": "old\n" for number in range(1100)})
    look = f"{RUN} .venv/own/1 .venv/lib/1"
    first = seen(desk, look)
    assert (seen(desk, look), first.endswith("\nold\n")) == (first, True)
    desk.put({".venv/own/1": "new\n"})
    assert seen(desk, look).endswith("\nnew\n")


def test_work_that_changes_the_manifests_is_set_up_afresh_and_for_itself(project, desk, model):
    model.task = by_round(runs("echo lib-2 > requirements.txt; touch .venv/stray"), does())
    [round] = desk.step(checks=["ls .venv/stray; cat .venv/requirements.txt; false"])["rounds"]
    assert ("No such file" in round["checks"][0]["output"], "lib-2" in round["checks"][0]["output"]) == (True, True)
    assert (seen(desk, "cat .venv/requirements.txt"), len(kept(desk))) == ("lib-1\n", 1)


@pytest.mark.parametrize("size", [1, 1100])
def test_a_dropped_package_goes_from_any_folder_that_the_set_up_made_and_installers_stay(desk, model, size):
    desk.put(PROJECT | {".gitignore": "vendor\nout\n.deps\n"})
    setup = (
        f"mkdir -p vendor/more .deps/node_modules; (cd vendor/more; seq {size} | xargs touch); "
        "touch vendor/$(cat requirements.txt) .deps/node_modules/$(cat requirements.txt)"
    )
    desk.change_board(environment={"setup": setup})
    model.task = runs("echo lib-2 > requirements.txt; mkdir out; touch out/built")
    [round] = desk.step(checks=["echo vendor/* out/*; ls .deps/node_modules; false"])["rounds"]
    assert round["checks"][0]["output"] == "vendor/lib-2 vendor/more out/built\nlib-1\nlib-2\n"


def test_a_copy_that_holds_an_agents_work_keeps_none(project, desk, model):
    model.task = by_round(runs("echo two > source"), does())
    goal = desk.act(desk.run(), "answer", text="More.")
    assert (len({round.copy for round in Round.objects.all()}), goal["status"], len(kept(desk))) == (2, "met", 1)


def test_one_that_was_cut_short_leaves_nothing_to_the_next(desk, model):
    shared = desk.team.root / "shared"
    shared.mkdir()
    setup = f"mkdir half && echo more >> source && test -e {shared}/ready"
    desk.put(PROJECT)
    desk.change_board(environment={"setup": setup, "readPaths": [str(shared)]})
    goal = desk.run(checks=["cat source"])
    assert (goal["status"], kept(desk)) == ("failed", [])
    (shared / "ready").touch()
    goal = desk.drive("round", goal)
    assert (goal["status"], goal["baseline"][0]["output"]) == ("met", "one\nmore\n")


@pytest.mark.parametrize("follows", [False, True])
def test_one_whose_worker_stopped_starts_again_in_a_new_copy(team, desk, model, monkeypatch, follows):
    if follows:
        desk = Following(team, url=str(Origin(team.root / "origin", PROJECT).folder))
    else:
        desk.put(PROJECT)
    desk.change_board(environment={"setup": "mkdir .venv ~/cache && echo more >> source"})

    def run_and_stop(*arguments, **options):
        assert run_command(*arguments, **options).exit_code == 0
        monkeypatch.setattr("goals.rounds.set_up.run_command", run_command)
        raise Interrupted

    monkeypatch.setattr("goals.rounds.set_up.run_command", run_and_stop)
    assert (seen(desk, "cat source"), len(kept(desk))) == ("one\nmore\n", 1)


def install(copy, inputs="the same", runs=None):
    copy.mkdir(parents=True)
    set_up = SetUp(copy, copy, inputs)
    with set_up.turn(lambda: None):
        if not set_up.restore():
            before = set_ups.stamps_in(copy)
            put(copy, {f"lib/{number}": "" for number in range(1001)})
            if runs is not None:
                runs.append(copy)
            set_up.keep(before, ["lib"], can_mount=True)
            set_up.restore()


@pytest.fixture
def copies(tmp_path):
    if not can_mount_layers():
        pytest.skip("bubblewrap cannot mount an overlay here. It needs version 0.11, and Linux 5.11.")
    return tmp_path / "copies"


def test_ten_that_start_together_run_one_install(copies):
    installs = []
    threads = [threading.Thread(target=install, args=[copies / str(n), "the same", installs]) for n in range(10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(installs), len(list(copies.glob("*.layers/0/lib/1000")))) == (1, 10)


def test_an_old_one_serves_no_new_copy_and_goes_with_its_last(copies, monkeypatch):
    install(copies / "a")
    [old] = copies.glob(f"{SET_UPS}/*-*")
    put(copies, {f"{SET_UPS}/killed-0/files/half": ""})
    tomorrow = time.time() + set_ups.FRESH_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    install(copies / "b")
    set_ups.prune(copies)
    [new] = set(copies.glob(f"{SET_UPS}/*-*")) - {old}
    assert (old / "0/lib/1000").exists()
    for name in "ab":
        discard_copy(copies / name, trash=settings.HOME / "trash")
    assert eventually(lambda: list(copies.glob(f"{SET_UPS}/*-*")) == [new])
