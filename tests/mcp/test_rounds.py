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

HANDING_IN = {
    "submit_report": call("submit_report", summary="Looked it up.", done=True),
    "submit_verdict": call("submit_verdict", met=True, criteria=[{"criterion": "Looked up", "pass": True}]),
}


class Agents:
    """Each agent makes its calls and then finishes. `last` keeps the last request of each."""

    def __init__(self):
        self.calls, self.last = {}, {}

    def respond(self, request):
        agent = next((name for name in HANDING_IN if name in request.tools), "session")
        self.last[agent] = request
        return [*self.calls.get(agent, []), HANDING_IN.get(agent, say("Noted."))][request.step]


@pytest.fixture
def agents(model):
    agents = Agents()
    model.respond = agents.respond
    return agents


@pytest.fixture
def start(team, board, work):
    def start(**arguments):
        reply = use_tool(board, ToolArguments(action="start", title="Look it up", **arguments), actor=team.member.actor)
        work()
        return Goal.objects.get(pk=reply["goalId"])

    return start


def mcp_tools(request):
    return {name for name in request.tools if "__" in name}


def test_a_task_agent_uses_the_reference_server(connect, decide, agents, start):
    decide(connect("everything", command=reference_command()), "get-sum", "allow")
    agents.calls["submit_report"] = [call("everything__get-sum", a=2, b=3)]
    assert start().status == "met"
    assert agents.last["submit_report"].results == ["The sum of 2 and 3 is 5."]


def test_a_person_is_asked_and_a_grant_covers_one_tool(team, wiki, own, agents, start, work):
    agents.calls["submit_report"] = [call("wiki__search", page=1), call("wiki__search", page=2), call("wiki__publish")]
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


@pytest.mark.parametrize(("depth", "reader"), [("quick", "submit_report"), ("full", "submit_verdict")])
def test_quick_rounds_and_verifiers_get_only_read_only_tools(wiki, own, decide, agents, start, depth, reader):
    decide(wiki, "search", "allow", read_only=True)
    decide(wiki, "publish", "allow")
    agents.calls[reader] = [call("wiki__publish"), call("wiki__search")]
    assert start(depth=depth).status == "met"
    assert (mcp_tools(agents.last[reader]), own.calls) == ({"wiki__search"}, [("search", {})])


def test_a_denied_tool_is_neither_offered_nor_run(wiki, own, decide, agents, start):
    decide(wiki, "publish", "deny")
    agents.calls["submit_report"] = [call("wiki__publish")]
    start()
    assert (mcp_tools(agents.last["submit_report"]), own.calls) == ({"wiki__search"}, [])


def test_a_server_that_is_down_does_not_stop_the_round(connect, decide, agents, start, events, tmp_path):
    launcher = tmp_path / "launch.sh"
    launcher.write_text(f"exec {reference_command()}")
    decide(connect("everything", command=f"sh {launcher}"), "echo", "allow")
    launcher.write_text("echo Out of order >&2; exit 1")
    agents.calls["submit_report"] = [call("everything__echo", message=str(number)) for number in range(4)]
    assert start().status == "met"
    assert ["is down" in result for result in agents.last["submit_report"].results] == [True] * 4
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
def test_the_session_agent_is_gated_until_the_tool_is_listed(team, board, wiki, own, agents, work, gate, offered, runs):
    update_settings(team.organisation, gate, actor=team.admin.actor)
    agents.calls["session"] = [call("wiki__search")]
    post_message(board, "What does the wiki say?", actor=team.member.actor)
    work()
    assert (mcp_tools(agents.last["session"]), bool(own.calls)) == (offered, runs)
