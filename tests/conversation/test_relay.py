import logging
import re

import pytest

from relay import approvals, presence
from relay.models import RelayDecision
from tests.support.driving import ok
from tests.support.installation import eventually
from tests.support.model_server import call
from tests.support.scripts import report, steps


@pytest.fixture
def outside(team, model):
    """A file under the roots, which the task agent writes twice with the same arguments."""
    path = team.root / "outside.txt"
    model.task = steps(*[call("write", path=str(path), content="x")] * 2, report())
    return path


def logged():
    return list(RelayDecision.objects.values_list("path", "outcome"))


def decide(person, approval, decision="allow", **more):
    return person.api.post(f"/approvals/{approval['id']}", decision=decision, **more)


def test_an_approval_covers_one_call_and_the_first_answer_wins(member, model, team, board, outside, caplog):
    caplog.set_level(logging.INFO)
    goal = member.run()
    (first,) = member.items("approvals")
    assert (goal["status"], "decide" in goal["waitsFor"], outside.exists()) == ("running", True, False)
    assert first.items() >= {"goalId": goal["goalId"], "agent": "task agent", "tool": "write", "outcome": None}.items()
    assert (first["args"]["path"], first["path"]) == (str(outside), "question-card")
    assert board.rounds.get().lease_until is None

    assert ok(decide(team.colleague, first))["decidedBy"] == "colleague"
    assert decide(team.member, first, "reject").status_code == 409
    member.settled(goal["goalId"])
    assert outside.read_text() == "x"
    ok(decide(team.member, member.items("approvals")[1], "reject"))
    assert member.settled(goal["goalId"])["status"] == "met"
    assert "member rejected it" in model.asked("task")[-1].results[1]
    unseen = ("native-panel", "unavailable")
    assert logged() == [unseen, ("question-card", "allowed-once"), unseen, ("question-card", "rejected")]
    line = rf"cybernetics approval-relay: path=question-card outcome=allowed-once root={board.pk} elapsed=\d+ms"
    assert re.search(line, caplog.text)


def test_a_grant_lasts_for_the_goal_until_it_is_taken_back(member, team, outside):
    goal_id = member.run()["goalId"]
    grant = ok(decide(team.member, member.items("approvals")[0], scope="goal"))
    assert (grant["outcome"], member.settled(goal_id)["status"], len(member.items("approvals"))) == (
        "allowed-for-goal",
        "met",
        1,
    )
    assert ok(member.api.post(f"/approvals/{grant['id']}/revoke"))["revoked"]
    ok(member.api.post(f"/goals/{goal_id}/answer", text="Again"))
    member.settled(goal_id)
    assert member.items("approvals")[1]["outcome"] is None


@pytest.mark.parametrize(("watching", "path"), [("member", "native-panel"), ("reviewer", "question-card")])
def test_the_panel_needs_someone_who_may_answer(member, team, board, outside, watching, path):
    presence.seen("a-socket", board, getattr(team, watching).user)
    member.run()
    assert member.items("approvals")[0]["path"] == path


def test_a_panel_that_nobody_takes_becomes_a_card(member, team, board, outside, monkeypatch):
    presence.seen("a-socket", board, team.member.user)
    member.run()
    monkeypatch.setattr(approvals, "PANEL_SECONDS", 0)
    approvals.sweep()
    (card,) = member.items("approvals")
    assert (card["path"], card["outcome"], logged()) == ("question-card", None, [("native-panel", "unavailable")])


def test_a_request_that_nobody_saw_is_unavailable_not_refused(member, model, outside, configure):
    configure(approvalTimeoutMinutes=0.001)
    goal_id = member.run()["goalId"]
    eventually(lambda: approvals.sweep() or member.items("approvals")[0]["outcome"])
    member.settled(goal_id)
    told = model.asked("task")[-1].results[0]
    assert (member.items("approvals")[0]["outcome"], "Nobody answered" in told, "reject" in told) == (
        "unavailable",
        True,
        False,
    )


def test_cancelling_ends_the_request(member, team, outside):
    goal_id = member.run()["goalId"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("goals.actions.cancel.STOP_SECONDS", 0)
        ok(member.tool("cancel"))
    assert member.settled(goal_id)["rounds"][0]["decision"]["reason"] == "cancelled"
    (approval,) = member.items("approvals")
    assert (approval["outcome"], decide(team.member, approval).status_code) == ("cancelled", 409)


@pytest.mark.parametrize("hard_gate", [True, False])
def test_with_the_relay_off_every_request_is_rejected_at_once(member, outside, configure, hard_gate):
    configure(gateApprovalRelay=False, hardGate=hard_gate)
    assert member.run()["status"] == "met"
    assert ([each["outcome"] for each in member.items("approvals")], outside.exists()) == (["rejected"] * 2, False)


def test_a_failure_of_the_relay_is_a_rejection(member, model, outside, monkeypatch):
    monkeypatch.setattr(presence, "someone_can_answer", lambda *args, **kwargs: 1 / 0)
    member.run()
    assert ("relay failed" in model.asked("task")[-1].results[0], outside.exists()) == (True, False)
    assert member.items("approvals")[0]["outcome"] == "rejected"


def test_what_can_never_be_granted_is_refused_without_asking(member, model, team, tmp_path, settings):
    (theirs := team.root / "theirs").mkdir()
    ok(team.admin.api.post("/boards", title="Theirs", workspace=str(theirs)))
    paths = [tmp_path / "beyond-the-roots", theirs / "file", settings.HOME / "secret-key"]
    model.task = steps(*(call("read", path=str(path)) for path in paths), report())
    assert (member.run()["status"], member.items("approvals")) == ("met", [])
    assert ["cannot be asked for" in result for result in model.asked("task")[-1].results] == [True] * 3


def test_whoever_confirms_sees_what_was_allowed_and_by_whom(member, team, outside):
    goal_id = member.run()["goalId"]
    ok(decide(team.colleague, member.items("approvals")[0]))
    page = team.reviewer.web.get(f"/goals/{goal_id}/").text
    assert re.search(rf"Allowed once.*colleague.*{outside}", page, re.S)
