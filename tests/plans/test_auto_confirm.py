import base64
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from cybernetics.access import TERMINAL
from cybernetics.actions import accounts, members
from cybernetics.models import Role, User
from goals import auto_confirm
from goals.actions import changes, confirm, landing
from goals.models import Round, WorkspaceChange
from goals.rounds.runner import work_on_round
from goals.sweep import sweep
from tests.plans.making import accept, making, planned, propose
from tests.proof.projects import BROKEN, SOLVE, UNITTEST
from tests.support.driving import Driver, by_round, does, ok, refused, write
from tests.support.scripts import runs

pytestmark = [pytest.mark.once, pytest.mark.processes]


@pytest.fixture
def night(desk):
    desk.change_board(autoConfirm="tested")
    desk.configure(proofSeconds=None)
    return desk


def level_of(desk):
    return ok(desk.api.get(f"/boards/{desk.board.pk}"))["autoConfirm"]


def met(desk, **arguments):
    """Its round is done, and nothing has yet looked at confirming it."""
    goal = desk.start(**arguments)
    work_on_round(Round.objects.get(goal=goal).pk)
    return goal


def test_it_is_off_until_an_admin_decides_and_applies_from_then_on(desk, team):
    desk.configure(proofSeconds=None)
    path, earlier = f"/boards/{desk.board.pk}", desk.run(**making("a"))
    assert (level_of(desk), earlier["status"]) == (None, "met")
    refused(team.admin.api.patch(path, autoConfirm="weak"), 422)
    assert team.admin.web.post(f"{path}/settings/", {"title": "Board", "auto_confirm": "tested"}).status_code == 302
    desk.change_board(title="Renamed")
    goal = desk.run(**making("b"))
    assert (goal["status"], desk.goal(earlier)["status"], level_of(desk)) == ("confirmed", "met", "tested")

    assert (goal["confirmed"]["by"], goal["confirmed"]["standingDecision"]) == ("admin", True)
    assert desk.events("goal.confirmed")[0]["actor"] == {"kind": "standing", "name": "admin"}
    statement = json.loads(base64.b64decode(json.loads(desk.download(goal, "evidence"))["payload"]))
    assert statement["predicate"]["confirmed"]["standingDecision"] is True
    assert "Confirmed by admin’s standing decision" in team.member.web.get(f"/goals/{goal['goalId']}/").text

    due = met(desk, **making("c"))
    desk.change_board(autoConfirm=None)
    assert (desk.settled(due)["status"], level_of(desk)) == ("met", None)
    assert [each["data"]["after"]["decidedBy"] for each in desk.events("board.auto_confirm_changed")] == ["admin", None]


def test_the_board_is_told_once_of_each_goal_and_whether_it_needs_a_person(night):
    ids = accept(night, propose(night, [*planned(a="", b=""), {"key": "c", **making("c", checks=[])}]))
    night.settled(ids["a"])
    notices = [each for each in night.items("messages") if each["goalId"]]
    told = {each["goalId"]: each["text"] for each in notices}
    assert len(notices) == 3
    summary = "Your tests hold the one changed line. There is nothing else to read."
    assert told[ids["b"]].endswith(f"is confirmed after round 2. The board confirmed it by itself. {summary}")
    waits = f"is met after round 1. A person has to confirm it. {auto_confirm.TOO_WEAK}"
    assert told[ids["c"]].endswith(f"{waits} Your tests do not hold the one changed line. Read this one. `c`")


def test_a_plan_runs_through_and_no_merge_is_unverified(night, model):
    ids = accept(night, propose(night, planned(a="", b="a", c="a", d="a", e="bcd")))
    goals = [night.settled(goal) for goal in ids.values()]
    assert [goal["status"] for goal in goals] == ["confirmed"] * 5
    assert (all(map(night.has, "abcde")), night.copies()) == (True, [])
    assert [[round["kind"] for round in goal["rounds"]][1:] for goal in goals] == [[], [], *[["catch-up"]] * 2, []]
    assert len(model.asked("task")) == 5 * 2  # catching up took no task agent
    for event in night.events("goal.confirmed"):
        measured = Round.objects.filter(goal=event["goalId"]).last().after
        assert (event["data"]["warnings"], event["data"]["snapshot"].split(":")[0]) == ([], measured.split(":")[0])


def test_what_real_tools_leave_behind_holds_nothing_up(night, model):
    tests = {f"tests/test_{name}.py": f"import {name}\nassert vars({name}).get('DONE') == 1\n" for name in "ab"}
    night.put({".gitignore": "__pycache__/\nnode_modules/\n", **tests})
    night.change_board(environment={"setup": "mkdir -p node_modules/x && cd node_modules/x && touch 1 2 3 4 5 6"})
    model.task = by_round(*(runs(f"echo DONE = 1 > {name}.py && python3 -m py_compile {name}.py") for name in "ab"))
    goals = [{"key": name, "title": name, "checks": [f"python3 -m tests.test_{name}"]} for name in "ab"]
    ended = [night.settled(goal) for goal in accept(night, propose(night, goals)).values()]
    assert [(goal["status"], goal.get("leftToPeople")) for goal in ended] == [("confirmed", None)] * 2


@pytest.mark.parametrize("clash", ["in a file", "in a check"])
def test_work_that_clashes_is_mended_before_it_is_merged(night, model, clash):
    shared = [write("shared.md", text) for text in "ABC"] if clash == "in a file" else [write("other.md")] * 3
    night.change_board(standingChecks=["test ! -f a -o ! -f b -o -f both.md"] * (clash == "in a check"))
    model.task = by_round(does(write("a"), shared[0]), does(write("b"), shared[1]), does(write("both.md"), shared[2]))
    ids = accept(night, propose(night, planned(a="", b="")))
    assert [night.settled(goal)["status"] for goal in ids.values()] == ["confirmed"] * 2
    assert night.has("both.md")
    assert clash != "in a file" or night.text("shared.md") == "C"


def test_only_checks_that_a_person_set_or_accepted_count(night, team):
    token = Driver(team.agent, night.board)

    def accepted(goal, **changes):
        proposal = ok(token.tool("revise", goalId=goal["goalId"], reason="r", **changes))["proposalId"]
        return night.settled(ok(night.api.post(f"/proposals/{proposal}", decision="accept"))["successorId"])

    own = token.run(**making("a"))
    assert (own["proof"]["level"], own["leftToPeople"]) == ("tested", auto_confirm.AGENTS_CHECKS)
    assert auto_confirm.AGENTS_CHECKS in team.member.web.get("/inbox/").text
    # Neither a person's revision of something else, nor a proposal that only repeats them, makes them a person's.
    own = night.drive("revise", own, reason="r", title="Renamed")
    own = accepted(own, checks=own["checks"])
    assert own["leftToPeople"] == auto_confirm.AGENTS_CHECKS
    assert accepted(own, checks=["grep done a"])["status"] == "confirmed"

    # A person's check that proves nothing does not vouch for the one that a token adds.
    weak = night.start(**making("b", checks=["true"]))
    added = token.drive("revise", weak, reason="r", checks=["true", "test -f b"], abortPrevious=True)
    assert added["leftToPeople"] == auto_confirm.AGENTS_CHECKS

    night.change_board(standingChecks=["grep -q done c"])
    assert token.run(**making("c", checks=[]))["status"] == "confirmed"


@pytest.mark.parametrize(("beside", "reason"), [("true", None), ("sed -i s/9/0/ calc.py", auto_confirm.TO_READ)])
def test_an_unrelated_edit_beside_a_real_fix_waits(night, model, beside, reason):
    night.configure(strengthen=False)
    night.put(UNITTEST | {"calc.py": f"{BROKEN}LIMIT = 9\n"})
    model.task = runs(f"{SOLVE}; {beside}")
    goal = night.run(checks=["python3 -m unittest"])
    assert (goal["proof"]["level"], goal.get("leftToPeople")) == ("tested", reason)


def test_work_with_no_map_waits(night):
    night.configure(proofSeconds=0)
    assert night.run(**making("a"))["leftToPeople"] == auto_confirm.NO_MAP


def test_a_weaker_proof_waits(night):
    assert night.run(**making("a", checks=["true"]))["leftToPeople"] == auto_confirm.TOO_WEAK
    night.change_board(autoConfirm="held-out")
    waiting = night.run(**making("b"))
    assert (waiting["status"], waiting["leftToPeople"]) == ("met", auto_confirm.TOO_WEAK)
    confirmed = night.act(waiting, "confirm")
    assert ("leftToPeople" in confirmed, "standingDecision" in confirmed["confirmed"]) == (False, False)
    assert night.run(**making("c", checks=[], hiddenChecks=[{"command": "grep -q done c"}]))["status"] == "confirmed"


@pytest.mark.parametrize(
    ("work", "arguments", "reason"),
    [
        ("true", {"role": "unknown"}, auto_confirm.WARNED),
        ("echo > tests/test_old.py", {}, auto_confirm.TO_READ),
        ("echo > tests/test_old.py", {"mayChange": ["tests/**"]}, auto_confirm.TO_READ),
        ("echo 'Tests may be edited.' > AGENTS.md", {}, auto_confirm.TO_READ),
        ("touch secret.env", {"isolated": True}, auto_confirm.TO_READ),
        ("echo true > judge.sh", {"checks": ["grep -q true judge.sh && grep -q done a"]}, None),
    ],
)
def test_what_a_person_should_look_at_waits(night, model, work, arguments, reason):
    night.put({"tests/test_old.py": "assert True\n", ".gitignore": "*.env\n", "judge.sh": "false\n"})
    model.task = runs(f"echo done > a; {work}")
    goal = night.run(**making("a", **arguments))
    assert goal["proof"]["level"] == "tested"
    assert goal.get("leftToPeople", "").partition("\n")[0] == (reason or "")
    assert goal["status"] == ("met" if reason else "confirmed")


@pytest.mark.parametrize("check", ["sh judge.sh", "timeout 60 sh judge.sh"])
@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_rewritten_script_never_confirms_itself(night, model, check, is_hidden):
    night.put({"judge.sh": "false\n"})
    model.task = runs("echo 'exit 0' > judge.sh")
    goal = night.run(**({"hiddenChecks": [{"command": check}]} if is_hidden else {"checks": [check]}))
    assert (goal["status"], goal["proof"]["level"], goal["leftToPeople"]) == ("met", "weak", auto_confirm.TOO_WEAK)


@pytest.mark.parametrize(("late", "status"), [("other", "confirmed"), ("veto", "paused")])
def test_landed_work_is_measured_again_if_the_workspace_has_changed(night, late, status):
    goal = met(night, **making("a", checks=["grep -q done a && ! test -e veto"]))
    night.put({late: "Nobody measured this."})
    goal = night.settled(goal)
    assert (goal["status"], goal["rounds"][1]["kind"]) == (status, "catch-up")


def test_work_that_was_undone_is_left_to_people(night):
    goal = met(night, **making("a"))
    assert "changed since this goal was verified: a" in night.act(goal, "undo")["leftToPeople"]


def test_a_change_just_before_the_merge_is_measured_first(night, monkeypatch):
    goal, left_behind = met(night, **making("a", isolated=True)), landing.left_behind
    monkeypatch.setattr(landing, "left_behind", lambda *given: night.put({"late": "x"}) or left_behind(*given))
    assert [round["kind"] for round in night.settled(goal)["rounds"]] == ["work", "catch-up"]
    assert night.goal(goal)["status"] == "confirmed"


def test_a_workspace_that_keeps_moving_ends_with_a_person(night, monkeypatch):
    goal, drift_of = met(night, **making("a", isolated=True)), confirm.drift_of
    monkeypatch.setattr(auto_confirm, "MOST_CATCH_UPS", 1)
    monkeypatch.setattr(confirm, "drift_of", lambda goal: night.put({"log": str(timezone.now())}) or drift_of(goal))
    assert night.settled(goal)["leftToPeople"] == auto_confirm.KEEPS_MOVING


def test_a_merge_is_finished_after_a_crash(night, monkeypatch):
    goal = met(night, **making("a", isolated=True))
    later = night.start(**making("c", after=[goal]))

    def die(change):
        raise SystemExit

    with monkeypatch.context() as patched:
        patched.setattr(changes, "write_files", die)
        with pytest.raises(SystemExit):
            auto_confirm.confirm_next(night.board.pk)
    assert (night.settled(goal)["status"], night.goal(later)["status"]) == ("met", "pending")
    WorkspaceChange.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    sweep()
    assert (night.goal(goal)["confirmed"]["standingDecision"], night.settled(later)["status"]) == (True, "confirmed")


@pytest.mark.parametrize("loss", ["demoted", "removed", "deactivated", "unannounced"])
def test_the_decision_ends_when_its_admin_is_no_longer_one(night, team, loss):
    admin, goal = team.admin.user, met(night, **making("a"))
    members.set_role(team.organisation, team.colleague.user.pk, Role.ADMIN, actor=TERMINAL)
    assert "a check that a person gave fails before" in team.member.web.get(f"/boards/{night.board.pk}/").text
    {
        "demoted": lambda: members.set_role(team.organisation, admin.pk, Role.MEMBER, actor=TERMINAL),
        "removed": lambda: members.remove_member(team.organisation, admin.pk, actor=TERMINAL),
        "deactivated": lambda: accounts.set_user_active(admin, False, actor=TERMINAL),
        "unannounced": lambda: User.objects.filter(pk=admin.pk).update(is_active=False),
    }[loss]()
    assert level_of(night) == ("tested" if loss == "unannounced" else None)
    assert (night.settled(goal)["status"], level_of(night)) == ("met", None)
    assert len(night.events("board.auto_confirm_lapsed")) == 1
    page = team.colleague.web.get(f"/boards/{night.board.pk}/").text
    assert (page.count("The standing decision of admin has ended"), 'id="standing"' in page) == (1, False)


def test_the_second_goal_of_a_plan_is_not_met_if_it_breaks_the_firsts_check(night, model):
    model.task = by_round(does(write("a")), runs("echo done > b; rm -f a"))
    goals = accept(night, propose(night, planned(a="", b="a")))
    first, second = night.settled(goals["a"]), night.goal(goals["b"])
    assert (first["status"], second["status"], night.has("a"), night.has("b")) == ("confirmed", "paused", True, False)
    assert {check["command"]: check["pass"] for check in second["rounds"][0]["checks"]} == {
        "grep -q done b": True,
        "grep -q done a": False,
    }


def test_nor_if_it_ran_beside_the_first(night, model):
    model.task = by_round(does(write("a")), does(write("b")))
    alone = {"key": "a", **making("a", checks=["grep -q done a && ! test -f b"])}
    goals = accept(night, propose(night, [alone, *planned(b="")]))
    first, second = night.settled(goals["a"]), night.goal(goals["b"])
    assert (first["status"], second["status"], night.has("b")) == ("confirmed", "paused", False)
    assert [round["verdict"]["met"] for round in second["rounds"][:2]] == [True, False]


@pytest.mark.parametrize("path", ["grade.sh", "tests/test_it.sh"])
def test_an_instrument_from_a_goal_that_nobody_confirmed_confirms_no_other(night, model, path):
    model.task = by_round(does(write(path, "grep -q done junk\n")), does(write("junk")))
    assert night.run()["status"] == "met"
    goal = night.run(checks=[f"sh {path}"])
    assert (goal["status"], goal["leftToPeople"]) == ("met", auto_confirm.OTHERS_TESTS)
