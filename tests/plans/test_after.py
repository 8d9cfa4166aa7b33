import pytest

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.audit import live
from goals.exchange.exporting import export_board
from goals.exchange.importing import import_folder
from goals.models import Goal, Lineage, Round
from goals.sweep import sweep
from tests.plans.making import accept, making, propose
from tests.repositories.origins import Following, Origin
from tests.support.driving import Desk, Driver, ok, refused

pytestmark = pytest.mark.processes


def test_it_holds_nothing_until_all_are_confirmed_and_then_starts_from_their_result(desk, model):
    a, b = desk.start(**making("a", isolated=True)), desk.start(**making("b", isolated=True))
    c = desk.start(**making("c", checks=["test -f a -a -f b -a -f c"], after=[a, b, a]))
    assert desk.run(**making("other"))["isolated"] is False
    sweep()
    waiting = desk.settled(c)
    assert (waiting["status"], waiting["after"], waiting["baseline"]) == ("pending", [a, b], None)
    assert waiting["waitsFor"] == f"“a” ({a}), “b” ({b}) to be confirmed"
    assert (len(desk.copies()), Round.objects.get(goal=c).before) == (2, "")
    assert f"Waits for {waiting['waitsFor']}" in desk.team.member.web.get(f"/goals/{c}/").text

    desk.act(a, "confirm", acceptWarnings=True)
    assert desk.goal(c)["waitsFor"] == f"“b” ({b}) to be confirmed"
    desk.act(b, "confirm", acceptWarnings=True)
    assert (desk.goal(c)["status"], desk.has("c")) == ("met", True)
    assert "- a: Wrote a.\n- b: Wrote b." in model.asked("task")[-1].text
    assert [event["goalId"] for event in desk.events("goal.released")] == [c]
    assert desk.run(**making("d", after=[a]))["status"] == "met"


def test_goals_that_are_released_together_run_side_by_side(desk):
    a = desk.run(**making("a"))["goalId"]
    later = [desk.start(**making(name, after=[a])) for name in "bc"]
    ok(desk.post(a, "confirm"))
    found = [(goal["isolated"], goal["rounds"][0]["state"]) for goal in map(desk.goal, later)]
    assert found == [(False, "queued"), (False, "queued")]


def test_revising_either_keeps_the_order(desk, model):
    a = desk.run(**making("a"))["goalId"]
    b = desk.start(**making("b", after=[a]))
    a2 = desk.drive("revise", a, reason="r")["goalId"]
    b2 = desk.drive("revise", b, reason="r", brief="More")
    assert (b2["status"], b2["after"], a2 in b2["waitsFor"]) == ("pending", [a], True)
    desk.act(a2, "confirm")
    assert desk.goal(b2)["status"] == "met"
    assert not Round.objects.get(goal=b).started_at
    # Once it has started, it does not wait for them again.
    desk.drive("revise", a2, reason="r")
    assert desk.drive("revise", b2, reason="r")["status"] == "met"


def test_a_goal_that_is_made_to_wait_catches_up(desk):
    landing, in_a_copy = desk.start(**making("b")), desk.start(**making("c", isolated=True))
    a = desk.start(**making("a", isolated=False))
    b = ok(desk.tool("revise", goalId=landing, after=[a], reason="r"))
    desk.settled(a)
    assert desk.goal(a)["status"] == "met"
    c = desk.drive("revise", in_a_copy, after=[a], checks=["test -f a -a -f c"], reason="r")
    desk.act(a, "confirm")
    assert [desk.goal(each)["status"] for each in (b, c)] == ["met", "met"]


def test_a_cancelled_goal_pauses_it_and_an_answer_lets_it_go_without(desk, team, model):
    a, b = desk.run(**making("a"))["goalId"], desk.run(**making("b"))["goalId"]
    c = desk.start(**making("c", after=[a, b]))
    d = desk.start(**making("d", after=[c]))
    ok(desk.tool("cancel", goalId=a))
    paused = desk.settled(c)
    assert (paused["status"], paused["paused"]["reason"], desk.goal(d)["status"]) == (
        "paused",
        "human-input",
        "pending",
    )
    assert f"“a” ({a}), which was cancelled" in paused["paused"]["note"]
    assert "waits for a person" in refused(team.agent.api.tool(desk.board, "start", goalId=c), 403)
    assert desk.run(**making("late", after=[a]))["paused"]["reason"] == "human-input"

    assert desk.act(c, "answer", text="Do without it")["waitsFor"] == f"“b” ({b}) to be confirmed"
    desk.act(b, "confirm")
    assert desk.goal(c)["status"] == "met"
    told = model.asked("task")[-1].text
    assert ("Do without it" in told, "Wrote b." in told, "Wrote a." in told) == (True, True, False)


def test_it_waits_again_once_all_the_cancelled_goals_are_back(desk):
    a, other = (desk.run(**making(name))["goalId"] for name in ("a", "other"))
    b = desk.start(**making("b", after=[a, other]))
    for each in (a, other):
        ok(desk.tool("cancel", goalId=each))
    desk.drive("revise", other, reason="r")
    assert desk.goal(b)["status"] == "paused"
    desk.drive("start", a)
    assert a in desk.goal(b)["waitsFor"]
    ok(desk.tool("cancel", goalId=a))
    a = desk.drive("revise", a, reason="r")["goalId"]
    assert a in desk.goal(b)["waitsFor"]
    # Nor is cancelling it a way past the wait.
    ok(desk.tool("cancel", goalId=b))
    assert a in desk.drive("start", b)["waitsFor"]


def test_a_call_waits_for_other_goals_only_if_it_asks_to(desk, monkeypatch):
    a, waits = desk.run(**making("a"))["goalId"], []
    monkeypatch.setattr(live, "wait_until", lambda done, seconds: waits.append(seconds))
    for asked in ({}, {"waitSeconds": 7}):
        reply = ok(desk.tool("round", **making("b", after=[a]), **asked))
        assert (reply["pending"], reply["waitsFor"]) == (True, f"“a” ({a}) to be confirmed")
    desk.act(a, "confirm")
    ok(desk.tool("round", **making("c", after=[a])))
    assert waits == [7, 300]


def test_an_impossible_order_is_refused(desk, team):
    a = desk.start(**making("a"))
    b = desk.start(**making("b", after=[a]))
    c = desk.start(**making("c", after=[b]))
    b2 = ok(desk.tool("revise", goalId=b, reason="r"))["goalId"]
    elsewhere = Driver(team.member, create_board(team.organisation, "Other", actor=team.admin.actor)).start()
    goals = Goal.objects.count()
    for unknown in (elsewhere, "cyb-none", "\0"):
        assert "this board has no goal" in refused(desk.tool("start", title="x", after=[a, unknown]), 422)
    for goal, after in ((a, c), (a, a), (b2, b), (b2, c)):
        assert "wait for each other" in refused(desk.tool("revise", goalId=goal, after=[after], reason="r"), 422)
    refused(desk.tool("start", title="x", after=[a] * 101), 413)
    assert Goal.objects.count() == goals == Lineage.objects.count() + 1
    ok(desk.tool("cancel", goalId=c))
    assert "after: this never changes" in refused(desk.tool("start", goalId=c, after=[]), 422)


def test_only_a_person_lets_it_skip_a_wait(desk, team):
    b = desk.start(**making("b", after=[desk.run(**making("a"))["goalId"]]))
    proposal = ok(team.agent.api.tool(desk.board, "revise", goalId=b, after=[], reason="r"))["proposalId"]
    successor = ok(desk.api.post(f"/proposals/{proposal}", decision="accept"))["successorId"]
    assert desk.settled(successor)["status"] == "met"


@pytest.mark.parametrize("merged", [True, False])
def test_on_a_repository_it_waits_for_the_merge(team, model, merged):
    origin = Origin(team.root / "origin", {"notes.txt": "one\n"})
    desk = Following(team, url=str(origin.folder))
    desk.change_board(autoConfirm="tested")
    desk.configure(proofSeconds=None)
    goals = [
        {"key": "a", **making("a")},
        {"key": "b", **making("b", checks=["test -f a && grep -q done b"], after=["a"])},
    ]
    plan, head = propose(desk, goals), origin.git("rev-parse", "main")
    a, b = accept(desk, plan).values()
    assert desk.settled(b)["waitsFor"] == f"“a” ({a}) to be merged"
    assert "to be merged" in team.member.web.get(f"/plans/{plan}/").text
    assert (desk.goal(a)["delivery"]["state"], origin.git("rev-parse", "main")) == ("pushed", head)
    origin.git(*(("merge", "--ff-only") if merged else ("branch", "-D")), f"cybernetics/{a}")
    ok(desk.api.post(f"/boards/{desk.board.pk}/sync"))
    assert desk.settled(b)["status"] == ("confirmed" if merged else "paused")


def test_an_export_keeps_the_order(desk, team, tmp_path):
    b = desk.start(**making("b", after=[desk.run(**making("a"))["goalId"]]))
    export_board(desk.board, tmp_path / "export", actor=TERMINAL)
    other = team.outsider.user.memberships.get().organisation
    [board] = import_folder(other, tmp_path / "export", actor=TERMINAL).boards
    there, (a2, b2) = Desk(team, board), board.goals.order_by("title").values_list("pk", flat=True)
    there.api = team.outsider.api
    assert (b2 != b, there.act(b2, "answer", text="Go on")["waitsFor"]) == (True, f"“a” ({a2}) to be confirmed")
