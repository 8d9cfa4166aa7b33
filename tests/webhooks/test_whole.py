"""Real goals, from their events to the receiver."""

from goals.actions.confirm import confirm_goal
from goals.actions.revise import revise_goal
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from relay import approvals
from tests.support.model_server import fail
from tests.support.scripts import runs


def test_a_goal_is_announced_from_its_approval_to_its_confirmation(
    team, board, webhook, model, work, deliver, receiver
):
    model.task = runs("true", network=True, reason="To install a package.")
    goal = create_goal(board, GoalInput(title="Ship it", protect=["tests/**"]), actor=team.member.actor).goal
    work()
    approvals.answer(board.approvals.get(), allow=False, actor=team.member.actor)
    work()
    revise_goal(goal, GoalInput(protect=[], reason="The tests are wrong."), actor=team.agent.actor)
    confirm_goal(goal, actor=team.member.actor)
    model.task = lambda request: fail(401)
    create_goal(board, GoalInput(title="Doomed"), actor=team.member.actor)
    work()
    deliver()
    assert receiver.types == ["approval.requested", "goal.met", "proposal.made", "goal.confirmed", "goal.failed"]
    data = [request.json["data"] for request in receiver.requests]
    assert [each["goalTitle"] for each in data] == [*["Ship it"] * 4, "Doomed"]
    assert data[0]["text"].endswith("use the network\nTo install a package.")
    assert data[2]["text"] == "It drops a protected path.\nThe tests are wrong."
