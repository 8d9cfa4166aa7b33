"""MCP tools in the hands of real agents. Only the model is scripted."""

import pytest

from cybernetics.actions.config import update_settings
from goals.actions.messages import post_message
from goals.models import Goal
from goals.tool import ToolArguments, use_tool
from relay import approvals
from relay.models import Approval
from tests.mcp.servers import reference_command
from tests.support.model_server import call, say
from tests.support.scripts import report, steps, verdict


@pytest.fixture
def start(team, board, work):
    def start(**arguments):
        reply = use_tool(board, ToolArguments(action="start", title="Look it up", **arguments), actor=team.member.actor)
        work()
        return Goal.objects.get(pk=reply["goalId"])

    return start


def mcp_tools(request):
    return {name for name in request.tools if "__" in name}


def test_a_task_agent_uses_the_reference_server(connect, decide, model, start):
    decide(connect("everything", command=reference_command()), "get-sum", "allow")
    model.task = steps(call("everything__get-sum", a=2, b=3), report())
    assert start().status == "met"
    assert model.asked("task")[-1].results == ["The sum of 2 and 3 is 5."]


def test_a_person_is_asked_and_a_grant_covers_one_tool(team, wiki, own, model, start, work):
    model.task = steps(call("wiki__search", page=1), call("wiki__search", page=2), call("wiki__publish"), report())
    goal = start()
    first = Approval.objects.get()
    assert (first.tool, first.args, own.calls) == ("wiki__search", {"page": 1}, [])

    approvals.answer(first, actor=team.member.actor, allow=True, for_goal=True)
    work()
    second = Approval.objects.get(outcome="")
    assert second.tool == "wiki__publish"

    approvals.answer(second, actor=team.member.actor, allow=False)
    work()
    goal.refresh_from_db()
    assert (goal.status, own.calls) == ("met", [("search", {"page": 1}), ("search", {"page": 2})])


@pytest.mark.parametrize(("depth", "reader"), [("quick", "task"), ("full", "verify")])
def test_quick_rounds_and_verifiers_get_only_read_only_tools(wiki, own, decide, model, start, depth, reader):
    decide(wiki, "search", "allow", read_only=True)
    decide(wiki, "publish", "allow")
    setattr(
        model, reader, steps(call("wiki__publish"), call("wiki__search"), report() if reader == "task" else verdict())
    )
    assert start(depth=depth).status == "met"
    assert (mcp_tools(model.asked(reader)[-1]), own.calls) == ({"wiki__search"}, [("search", {})])


def test_a_denied_tool_is_neither_offered_nor_run(wiki, own, decide, model, start):
    decide(wiki, "publish", "deny")
    model.task = steps(call("wiki__publish"), report())
    start()
    assert (mcp_tools(model.asked("task")[-1]), own.calls) == ({"wiki__search"}, [])


def test_a_server_that_is_down_does_not_stop_the_round(connect, decide, model, start, events, tmp_path):
    launcher = tmp_path / "launch.sh"
    launcher.write_text(f"exec {reference_command()}")
    decide(connect("everything", command=f"sh {launcher}"), "echo", "allow")
    launcher.write_text("echo Out of order >&2; exit 1")
    model.task = steps(*(call("everything__echo", message=str(number)) for number in range(4)), report())
    assert start().status == "met"
    assert ["is down" in result for result in model.asked("task")[-1].results] == [True] * 4
    [event] = events("mcp_server.down")
    assert "Out of order" in event.payload


@pytest.mark.parametrize(
    ("gate", "offered", "runs"),
    [
        ({}, set(), False),
        ({"gateAllowlistExtra": ["wiki__search"]}, {"wiki__search"}, True),
        ({"gateMode": "denylist"}, {"wiki__search", "wiki__publish"}, False),
    ],
)
def test_the_session_agent_is_gated_until_the_tool_is_listed(team, board, wiki, own, model, work, gate, offered, runs):
    update_settings(team.organisation, gate, actor=team.admin.actor)
    model.session = steps(call("wiki__search"), say("Noted."))
    post_message(board, "What does the wiki say?", actor=team.member.actor)
    work()
    assert (mcp_tools(model.asked("session")[-1]), bool(own.calls)) == (offered, runs)
