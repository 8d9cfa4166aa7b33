import pytest

from gate.actions import set_variable, update_environment
from tests.support.driving import by_round, changed, does, write
from tests.support.model_server import call
from tests.support.scripts import runs, steps, verdict, writes

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("bubblewrap")]


def passes(results):
    return {check["command"]: check["pass"] for check in results}


def test_own_and_standing_checks_run_before_the_work_and_after_it(desk, model):
    desk.change_board(standingChecks=["test ! -e junk", "test -f a"])
    model.task = does(write("a"), write("junk"))
    goal = desk.step(checks=["test -f a"])
    assert passes(goal["baseline"]) == {"test -f a": False, "test ! -e junk": True}
    assert passes(goal["rounds"][0]["checks"]) == {"test -f a": True, "test ! -e junk": False}
    assert goal["paused"]["reason"] == "stepped"
    assert "test ! -e junk" in model.asked("task")[0].text


@pytest.mark.parametrize(("check", "warned"), [("true", True), ("test -f a", False)])
def test_the_page_says_when_checks_passed_before_any_work(desk, model, check, warned):
    model.task = writes("a")
    page = desk.team.member.web.get(f"/goals/{desk.run(checks=[check])['goalId']}/")
    assert ("prove nothing" in page.text) == warned


def test_the_verifier_is_skipped_only_while_fewer_checks_fail(desk, model):
    model.task = by_round(writes("a"), writes("other"), writes("b"))
    goal = desk.run(checks=["test -f a", "test -f b || { echo b is absent; exit 3; }"])
    progress, none, last = (round["verdict"] for round in goal["rounds"])
    assert "Fewer checks fail" in progress["skipped"]
    assert (progress["met"], none["met"], last["met"]) == (False, False, True)
    assert "skipped" not in none
    assert len(model.asked("verify")) == 2
    assert "exit code 3. Its output ends:\nb is absent" in goal["rounds"][1]["subgoal"]


def test_a_check_that_hangs_times_out_and_fails(desk):
    desk.configure(checkTimeoutSeconds=1)
    (round,) = desk.step(depth="quick", checks=["echo begun; sleep 600"])["rounds"]
    assert round["checks"][0].items() >= {"pass": False, "timedOut": True, "exitCode": None}.items()
    assert not round["verdict"]["met"]
    assert "timed out. Its output ends:\nbegun" in round["verdict"]["gaps"][0]


def test_a_check_that_cannot_start_is_not_blamed_on_the_work(desk, model):
    (round,) = desk.step(checks=["no-such-program"])["rounds"]
    assert "not found" in round["checks"][0]["startError"]
    assert not round["verdict"]["met"]
    assert "could not start, so it says nothing about the work" in round["verdict"]["gaps"][0]
    assert model.asked("verify") == []


def test_a_sandbox_that_refuses_commands_fails_the_round_before_any_model_call(desk, model, monkeypatch):
    monkeypatch.setattr("gate.workspace.shell_refusal", lambda: "Commands are refused.")
    goal = desk.run(checks=["true"])
    assert goal["paused"] == {"reason": "failed", "note": "`true` could not start. Commands are refused."}
    assert not model.requests


def test_what_checks_and_the_verifier_write_is_discarded(desk, model):
    model.verify = steps(write("repair"), call("bash", command="touch more"), verdict())
    assert desk.run(checks=["touch left", "test ! -e left"])["status"] == "met"
    assert not any(desk.folder.iterdir())


def test_a_reported_file_that_is_missing_is_shown_and_put_before_the_verifier(desk, model):
    model.task = does(write("real.txt"), artifacts=["real.txt", "ghost.txt", "https://example.com/a"])
    (round,) = desk.step(checks=["test -f ghost.txt"])["rounds"]
    assert [each["exists"] for each in round["artifacts"]] == [True, False, None]
    assert "artifacts that do not exist: ghost.txt\n" in model.asked("verify")[0].text
    assert not round["verdict"]["met"]


def test_axioms_reach_every_task_agent_and_verifier(desk, model):
    desk.configure(axioms=["Never use <eval> & friends."])
    desk.run()
    desk.run(depth="quick")
    asked = [*model.asked("task"), *model.asked("verify")]
    assert ["Never use <eval> & friends." in request.system for request in asked] == [True] * 3


def test_the_agents_and_the_checks_share_the_environment(desk, model, sandbox):
    admin, shared = desk.team.admin.actor, desk.team.root / "shared"
    shared.mkdir()
    (shared / "data").write_text("shared\n")
    update_environment(desk.board, actor=admin, read_paths=[str(shared)], setup_command="echo $STAGE >> ready")
    set_variable(desk.board, "STAGE", "testing", actor=admin)
    look = f"cat ready {shared}/data; echo is-$STAGE"
    model.task = runs(f"{look}; touch a; echo spoilt > {shared}/data")
    model.verify = steps(call("bash", command=look), verdict())
    goal = desk.run(checks=[look], isolated=True)
    seen = [model.asked(role)[-1].results[0] for role in ("task", "verify")]
    seen += [goal["baseline"][0]["output"], goal["rounds"][0]["checks"][0]["output"]]
    assert all("testing\nshared\nis-testing" in output for output in seen), seen
    assert changed(goal["rounds"][0]) == {"a": "added"}
    desk.act(desk.act(goal, "answer", text="Again."), "confirm")
    assert desk.text("ready") == "testing\n"


def test_a_set_up_command_that_fails_says_so(desk, model):
    update_environment(desk.board, actor=desk.team.admin.actor, setup_command="echo no compiler; exit 2")
    goal = desk.run()
    assert goal["status"] == "failed"
    assert "set-up command failed with exit code 2.\nno compiler" in goal["paused"]["note"]
    assert not model.requests


def test_a_copy_that_replaces_a_discarded_one_is_set_up_too(desk):
    update_environment(desk.board, actor=desk.team.admin.actor, setup_command="touch ready")
    goal = desk.run(isolated=True, checks=["test -f ready"])
    desk.act(desk.drive("cancel", goal), "discard")
    assert desk.drive("round", goal)["status"] == "met"
