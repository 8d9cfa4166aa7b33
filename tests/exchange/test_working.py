"""An imported goal works like any other, and our own goals survive a trip out and back in."""

import pytest
from django.urls import reverse

from cybernetics.access import TERMINAL
from cybernetics.actions.organisations import create_organisation
from cybernetics.errors import Conflict
from goals.actions.confirm import confirm_goal, recheck_goal
from goals.actions.start import answer_goal
from goals.exchange.exporting import export_board
from goals.models import Goal
from goals.projections.goals import goal_detail
from goals.tool import ToolArguments, use_tool
from tests.support.scripts import report, steps, triage


@pytest.fixture(autouse=True)
def with_a_lead(model):
    model.task = steps(report("做完了。", nextStepThoughts=["Add a chart"]))
    model.triage = steps(triage(defer=[{"step": "Add a chart", "rationale": "Later."}]))


@pytest.fixture
def tool(team):
    return lambda board, **arguments: use_tool(board, ToolArguments(**arguments), actor=team.member.actor)


def goal(goal_id):
    return Goal.objects.get(pk=goal_id)


def test_every_goal_can_be_read(team, imported, tool):
    assert "整理周报" in team.reviewer.web.get(reverse("board", args=[imported.pk])).content.decode()
    assert "MIT or Apache?" in team.member.web.get(reverse("inbox")).content.decode()
    collected = {}
    for each in imported.goals.all():
        assert each.title in team.member.web.get(reverse("goal", args=[each.pk])).content.decode()
        assert team.admin.web.get(reverse("audit", args=[team.organisation.slug]), {"goal": each.pk}).status_code == 200
        reply = tool(imported, action="collect", goalId=each.pk)
        collected[each.pk] = (reply["round"], reply["result"] and reply["result"]["report"]["summary"])
    assert collected == {
        "cyb-draft": (1, "列出了提交。"),
        "cyb-final": (2, "写好了 report.md。"),
        "cyb-parser": (1, "Read the tokeniser."),
        "cyb-choice": (1, None),
        "goal-bare": (0, None),
    }


def test_a_goal_that_was_running_goes_on_from_its_summary(team, imported, model, work):
    work()
    assert model.requests == []
    answer_goal(goal("cyb-parser"), "Go on.", actor=team.member.actor)
    work()
    assert all(text in model.requests[0].text for text in ("The tokeniser is mended.", "Read the tokeniser.", "Go on."))
    detail = goal_detail("cyb-parser")
    assert (detail["status"], [round["round"] for round in detail["rounds"]]) == ("met", [1, 4])


def test_it_can_be_driven_revised_measured_again_and_confirmed(team, imported, tool, model, work):
    tool(imported, action="revise", goalId="cyb-parser", reason="Comments too.")
    work()
    assert "The tokeniser is mended." in model.requests[0].text
    tool(imported, action="start", goalId="goal-bare")
    recheck_goal(goal("cyb-final"), actor=team.member.actor)
    work()
    for met in ("goal-bare", "cyb-final", goal("cyb-parser").superseded_by):
        assert confirm_goal(goal(met), actor=team.member.actor) == []
        assert goal(met).status == "confirmed"


def test_a_goal_that_was_worked_on_here_gains_no_successor(imported, tool, run_import, write_board):
    tool(imported, action="start", goalId="goal-bare")
    write_board({"goalId": "goal-bare"}, {"goalId": "heir", "parentGoalId": "goal-bare"}, sessionId=imported.pk)
    (line,) = run_import().problems.lines
    assert line == "Skipped board-second.json, goal 2 (heir): goal-bare has moved on here since it was imported."
    assert goal("goal-bare").status == "pending"


def test_a_goal_that_changed_files_elsewhere_cannot_turn_quick(imported, tool):
    with pytest.raises(Conflict, match="must be verified"):
        tool(imported, action="start", goalId="cyb-final", depth="quick")


def test_our_goals_survive_a_trip_out_and_back_in(team, board, tool, work, run_import, tmp_path):
    given = {
        "title": "周报",
        "brief": "Write it.",
        "checks": ["true"],
        "protect": ["tests/**"],
        "budget": {"minutes": 5},
    }
    first = tool(board, action="start", **given)["goalId"]
    work()
    answer_goal(goal(first), "Shorter.", actor=team.member.actor)
    work()
    second = tool(
        board, action="revise", goalId=first, objective="Two pages.", reason="改主意了", budget={"minutes": 9}
    )
    work()
    export_board(board, tmp_path / "out", actor=TERMINAL)
    assert run_import(tmp_path / "out").added.total() == 0
    result = run_import(tmp_path / "out", create_organisation("elsewhere", actor=TERMINAL))
    assert dict(result.added) == {"boards": 1, "goals": 2, "rounds": 3, "revisions": 1}
    assert result.boards[0].title == board.title
    for goal_id in (first, second["goalId"]):
        assert portable(result.boards[0].goals.get(origin=f"imported:{goal_id}").pk) == portable(goal_id)


def portable(goal_id):
    """What does not depend on the server: no ids, files, spending or microseconds."""
    detail = goal_detail(goal_id)
    of_a_goal = ("title", "objective", "brief", "status", "round", "subgoal", "checks", "protect", "paused", "budget")
    of_a_round = ("round", "subgoal", "brief", "depth", "report", "checks", "verdict", "triage", "decision")
    return {
        **{key: detail.get(key) for key in of_a_goal},
        "links": ("parentGoalId" in detail, "supersededBy" in detail),
        "rounds": [{key: round[key] for key in of_a_round} for round in detail["rounds"]],
        "revisions": [[each[key] for key in ("reason", "abort", "changes", "by")] for each in detail["revisions"]],
        "amendments": [(each["author"], each["text"]) for each in detail["amendments"]],
    }
