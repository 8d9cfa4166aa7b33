"""Work that changes what the set-up installs is measured on what it declares."""

import pytest

from gate.manifests import manifests_of
from relay.models import Approval
from tests.gate.sandbox.conftest import address  # noqa: F401
from tests.support.driving import by_round, ok
from tests.support.scripts import runs

pytestmark = [pytest.mark.once, pytest.mark.processes]

# It installs a file for each line of requirements.txt, and like pip removes none.
INSTALL = "mkdir -p .venv; for each in $(cat requirements.txt); do touch .venv/$each; done"
RAISE = "echo lib-2 > requirements.txt"


@pytest.fixture
def project(desk):
    desk.put({".gitignore": ".venv/\n", "requirements.txt": "lib-1\n"})
    return lambda setup=INSTALL, **more: desk.change_board(environment={"setup": setup, **more})


def test_manifests_are_known_by_name_or_named_by_the_command():
    wanted = ["Cargo.lock", "api/deps.list", "go.sum", "requirements/dev.txt", "scripts/get.sh", "web/package.json"]
    others = ["README.md", "src/package.js", "tests/fixtures/package.json", "notes.txt"]
    assert manifests_of("./scripts/get.sh && cd api && pip install -r deps.list", others + wanted) == wanted


def test_source_counts_only_for_a_command_that_builds_or_copies_it():
    building = ["make", "make -j4 all && true", ".venv/bin/pip install -q .", "pip install -r r.txt '.[test]'"]
    others = ["make deps", "apt install cmake", "pip install -e .", "pip install -e '.[a]'", "pip install -r ./r.txt"]
    found = {command: manifests_of(command, ["calc.py", "test_calc.py", "notes"]) for command in building + others}
    assert found == {command: ["calc.py"] if command in building else [] for command in found}


def test_a_stale_build_meets_nothing(project, desk, model):
    project("make")
    desk.put({"Makefile": "all:\n\tmkdir -p .venv; cp calc.py .venv\n", "calc.py": "good\n"})
    model.task = runs("echo bad > calc.py")
    [round] = desk.step(checks=["grep good .venv/calc.py"])["rounds"]
    assert (round["verdict"]["met"], round["checks"][0]["before"]["pass"]) == (False, True)


def test_stale_dependencies_meet_nothing(project, desk, model):
    project()
    model.task = runs(RAISE)
    [round] = desk.step(checks=["test -f .venv/lib-1"])["rounds"]
    assert (round["verdict"]["met"], round["checks"][0]["before"]["pass"]) == (False, True)


def test_it_gets_no_secrets_and_runs_once_for_the_same_manifests(project, desk, model):
    note = '; echo "$PLAIN/$TOKEN" > .venv/given; date +%N > .venv/when'
    project(INSTALL + note, variables={"PLAIN": "plain"}, secrets={"TOKEN": "a-secret-of-the-board"})
    model.task = by_round(runs(RAISE), runs("cp .venv/when when"))
    goal = desk.run(checks=['test -f .venv/lib-2 && test "$(cat .venv/given)" = plain/ && cmp when .venv/when'])
    assert [round["checks"][0]["pass"] for round in goal["rounds"]] == [False, True]


@pytest.mark.parametrize(("work", "lands"), [(f"{RAISE}; touch notes", False), ("touch notes", True)])
def test_manifests_that_would_run_with_secrets_and_the_network_wait_for_a_person(project, desk, model, work, lands):
    project(setupNetwork=True, secrets={"TOKEN": "a-secret-of-the-board"})
    model.task = runs(work)
    assert (desk.run(checks=["test -f notes"])["status"], desk.has("notes")) == ("met", lands)


def test_it_cannot_change_a_protected_path(project, desk, model):
    project(f"{INSTALL}; test -f .venv/lib-1 || echo changed > kept")
    desk.put({"kept": "kept\n"})
    model.task = runs(RAISE)
    [round] = desk.step(checks=["grep -q kept kept"], protect=["kept"])["rounds"]
    assert (round["restored"], round["checks"][0]["pass"], round["verdict"]["met"]) == (["kept"], True, False)


@pytest.mark.parametrize("decision", ["allow", "reject"])
def test_for_more_hosts_it_asks_and_shows_the_manifests(project, desk, model, address, decision):  # noqa: F811
    project(f"curl -sf --noproxy '' {address}/page || exit 7; {INSTALL}", setupNetwork=True)
    model.task = by_round(runs(RAISE), runs("echo lib-1 > requirements.txt; touch notes"))
    goal = desk.run(checks=["ls .venv/lib-*"])
    approval = Approval.objects.get()
    assert ("-lib-1\n+lib-2" in approval.reason, approval.access["network"]) == (True, True)
    ok(desk.api.post(f"/approvals/{approval.pk}", decision=decision))
    goal = desk.settled(goal)
    installed = goal["rounds"][-1]["checks"][0]["output"].strip()
    if decision == "allow":
        assert (goal["status"], goal["round"], installed) == ("met", 1, ".venv/lib-2")
    else:
        assert "failed with exit code 7" in goal["rounds"][0]["verdict"]["gaps"][0]
        assert (goal["status"], goal["round"], installed) == ("met", 2, ".venv/lib-1")


def test_a_revision_does_not_hand_the_secrets_to_the_works_manifests(project, desk, model):
    project(f'{INSTALL}; echo "[$TOKEN]" > .venv/given', secrets={"TOKEN": "a-secret-of-the-board"})
    model.task = runs(RAISE)
    goal = desk.drive("revise", desk.step(checks=["false"]), reason="r", checks=["grep -qxF [] .venv/given"])
    assert goal["rounds"][0]["checks"][0]["pass"]
