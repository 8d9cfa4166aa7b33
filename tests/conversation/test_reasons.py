"""Why a person said no reaches the agent, the goal's page and the history. And who allowed what."""

import io

import pytest

from goals.terminal import session
from goals.terminal.display import Display
from relay.models import Approval
from tests.audit.records import page_of
from tests.support.driving import UNMET, ok, refused
from tests.support.model_server import call, say
from tests.support.scripts import report, steps

WHY = "Use the <mirror>, 不要直连"
SHOWN = "Use the &lt;mirror&gt;, 不要直连"


@pytest.fixture
def outside(team, model):
    path = team.root / "outside.txt"
    model.task = steps(call("write", path=str(path), content="line\n" * 4000), report())
    return path


def history(team, q):
    return ok(team.reviewer.api.get("/orgs/team/events", q=q))["items"]


def by_api(team, approval, monkeypatch):
    ok(team.member.api.post(f"/approvals/{approval.pk}", decision="reject", reason=WHY))


def on_the_page(team, approval, monkeypatch):
    team.member.web.post(f"/approvals/{approval.pk}/", {"decision": "reject", "reason": f" {WHY} "})


def at_the_terminal(team, approval, monkeypatch):
    keyboard = io.StringIO(f"y but not really\nn {WHY}\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    session._ask(approval, Display(quiet=True))


@pytest.mark.parametrize("reject", [by_api, on_the_page, at_the_terminal])
def test_the_reason_for_a_rejection(team, member, model, outside, reject, monkeypatch):
    goal_id = member.run()["goalId"]

    reject(team, Approval.objects.get(), monkeypatch)
    member.settled(goal_id)

    assert model.asked("task")[-1].results[0].endswith(f"rejected it. Their reason: {WHY}")
    assert member.items("approvals")[0]["decisionReason"] == WHY
    assert SHOWN in team.member.web.get(f"/goals/{goal_id}/").text
    [event] = history(team, "不要直连")
    assert (event["data"]["command"], event["data"]["reason"]) == (f"write {outside}", WHY)
    assert SHOWN in team.reviewer.web.get(page_of(team, "audit")).text


def test_a_reason_is_limited_and_masked(team, member, model, outside):
    member.run()
    address = f"/approvals/{Approval.objects.get().pk}"

    assert "10,000" in refused(member.api.post(address, decision="reject", reason="x" * 10_001), 413)
    decided = ok(member.api.post(address, decision="reject", reason=f"Not {model.KEY}\0"))

    assert decided["decisionReason"] == "Not [masked]\ufffd"


def test_the_reason_for_declining(team, board, member, model):
    model.verify, model.session = UNMET, steps(say("Noted."))
    member.say("Hello")
    goal_id = member.step()["goalId"]
    proposal = ok(team.agent.api.tool(board, "revise", goalId=goal_id, objective="Less", reason="Easier"))["proposalId"]

    assert ok(member.api.post(f"/proposals/{proposal}", decision="decline", reason=WHY))["decisionReason"] == WHY
    member.settled(goal_id)

    collected = ok(team.agent.api.tool(board, "collect", goalId=goal_id))
    assert collected["declined"] == [{"proposalId": proposal, "by": "member", "reason": WHY}]
    assert f"Their reason: {WHY}" in model.asked("session")[-1].text
    assert SHOWN in team.member.web.get(f"/goals/{goal_id}/").text
    assert "proposal.decided" in [event["type"] for event in history(team, "不要直连")]


def test_a_call_under_a_standing_grant_is_recorded_and_a_grant_taken_back_reads_so(team, member, model, outside):
    model.task = steps(*[call("write", path=str(outside), content="x")] * 2, report())
    goal_id = member.run()["goalId"]
    address = f"/approvals/{Approval.objects.get().pk}"
    ok(team.colleague.api.post(address, decision="allow", scope="goal"))
    member.settled(goal_id)
    ok(member.api.post(f"{address}/revoke"))

    revoked, used, decided = history(team, "outside.txt")[:3]

    write, goal = f"write {outside}", "“Write the notes”"
    assert used["sentence"] == f"The task agent ran {write} for {goal}, with access that colleague had approved."
    assert used in ok(team.reviewer.api.get("/orgs/team/events", q="allowed colleague"))["items"]
    assert revoked["sentence"] == f"member took back the lasting access that was approved with {write}, for {goal}."
    assert (decided["takenBackBy"], used["requestSeq"]) == ("member", decided["requestSeq"])
    assert "Taken back by member" in team.reviewer.web.get(page_of(team, "audit")).text
    assert "Taken back" in team.member.web.get(f"/goals/{goal_id}/").text
