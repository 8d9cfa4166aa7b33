import pytest
from django.test import Client

from cybernetics.models import Board, Event
from cybernetics.web.middleware import DETAILS
from goals.models import Goal, Lineage
from tests.support.driving import ok


def stored():
    return [model.objects.count() for model in (Board, Goal, Lineage, Event)]


def assert_refused(send, status, cause):
    before = stored()
    response = send()
    assert (response.status_code, stored()) == (status, before), response.content
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ({"action": "launch"}, 422, "action"),
        ({"title": " "}, 422, "title"),
        ({"title": "T", "check": ["true"]}, 422, "check"),
        ({"title": "T", "checks": [" "]}, 422, "check"),
        ({"title": "T", "protect": ["../x"]}, 422, "protect"),
        ({"title": "T", "budget": {"tokens": 0}}, 422, "budget.tokens"),
        ({"title": "T", "budget": {"usd": True}}, 422, "budget.usd: Give a number"),
        ({"title": "T", "protect": ["tests/**, run.sh"]}, 422, "read as one path"),
        ({"title": "T", "protect": ["tests/** run.sh"]}, 422, "read as one path"),
        ({"title": "T", "mayChange": ["a.py,b.py"]}, 422, "read as one path"),
        ({"title": "T", "brief": "x" * 100_001}, 413, "100,000"),
        ({"title": "T", "brief": "x" * 3_000_000}, 413, "limit"),
        ({"goalId": "cyb-\0"}, 404, "no goal"),
        ({}, 409, "focus"),
    ],
)
def test_the_goal_tool_names_the_cause(member, arguments, status, cause):
    assert_refused(lambda: member.tool(**{"action": "start", **arguments}), status, cause)


def test_what_a_goal_refuses(member):
    goal_id = member.start()
    assert_refused(lambda: member.tool("start", goalId=goal_id), 409, "round open")
    assert_refused(lambda: member.api.post(f"/goals/{goal_id}/confirm"), 409, "pending")
    member.settled(goal_id)
    assert_refused(lambda: member.tool("revise", goalId=goal_id, reason=" "), 422, "reason")
    assert_refused(lambda: member.tool("start", goalId=goal_id, objective="Other"), 422, "never changes")
    assert_refused(lambda: member.api.post(f"/goals/{goal_id}/answer", text=""), 422, "text")
    ok(member.tool("revise", goalId=goal_id, reason="r"))
    for action in ("start", "round", "revise", "cancel"):
        assert_refused(lambda: member.tool(action, goalId=goal_id, reason="r"), 409, "already superseded")  # noqa: B023


@pytest.mark.parametrize(("name", "cause"), [("", "No model is connected"), ("anthropic/x", "names no provider")])
def test_a_missing_model(member, settings, board, name, cause):
    settings.DEFAULT_MODEL = name
    assert_refused(lambda: member.tool("start", title="T"), 409, cause)
    assert_refused(lambda: member.api.post(f"/boards/{board.pk}/messages", text="Hello"), 409, cause)


def test_folders_that_cannot_be_attached(team, tmp_path):
    (team.root / "taken" / "inner").mkdir(parents=True)
    (team.root / "link").symlink_to(tmp_path)
    ok(team.admin.api.post("/boards", title="B", workspace=str(team.root / "taken")))
    for folder, status, cause in [
        (tmp_path, 422, "outside the organisation's roots"),
        (team.root / "link", 422, "outside the organisation's roots"),
        (team.root / "absent", 422, "not a folder"),
        ("relative", 422, "absolute"),
        (team.root / "taken" / "inner", 409, "overlaps"),
        (team.root, 409, "overlaps"),
    ]:
        assert_refused(lambda: team.admin.api.post("/boards", title="B", workspace=str(folder)), status, cause)  # noqa: B023


@pytest.mark.parametrize("body", ["{", "[]", "[" * 100_000, b"\xff"])
def test_a_body_that_is_not_a_json_object(team, body):
    assert_refused(lambda: team.member.api.post("/boards", body), 422, "body")


def test_text_that_a_database_would_refuse_is_stored_readably(member):
    assert member.run("a\0b\ud800", brief="中文\r\nline")["title"] == "a\ufffdb\ufffd"


def test_the_settings_have_their_documented_defaults(team, model):
    assert (
        ok(team.reviewer.api.get("/orgs/team/config")).items()
        >= {
            **{"hardGate": True, "gateMode": None, "gatedTools": ["bash", "edit", "write"], "gateAllowlistExtra": []},
            **{"gateAllowlist": ["read", "glob", "grep", "ask_user_question"], "gateApprovalRelay": True},
            **{"approvalTimeoutMinutes": 1440, "allGoalsMode": False, "inputPolicy": "insert", "implicitTrigger": True},
            **{"sessionModel": "openai/scripted", "taskAgentModel": "", "verifyAgentModel": "", "triageAgentModel": ""},
            **{"roles": {}, "roundsPerSubgoal": 3, "maxRounds": 30, "maxConcurrentRounds": 0, "depth": "full"},
            **{"executor": "ephemeral", "toolName": "cybernetics", "axioms": []},
        }.items()
    )


@pytest.mark.parametrize(
    "change", [{"roundsPerSubgoal": 0}, {"gateMode": "open"}, {"hardGate": "no"}, {"toolName": "bash"}, {"nope": 1}]
)
def test_an_invalid_setting_is_named_and_the_old_values_stand(team, configure, change):
    before = configure(roundsPerSubgoal=5)
    assert_refused(
        lambda: team.admin.api.patch("/orgs/team/config", {"maxRounds": 9, **change}), 422, next(iter(change))
    )
    assert ok(team.admin.api.get("/orgs/team/config")) == before


def test_null_restores_a_default_and_each_change_is_audited(team, configure):
    configure(maxRounds=5)
    assert configure(maxRounds=None)["maxRounds"] == 30
    assert Event.objects.latest("pk").data == {"before": {"maxRounds": 5}, "after": {"maxRounds": 30}}


@pytest.mark.parametrize("method", ["get", "post"])
def test_an_unknown_route_is_answered_in_json(db, method):
    response = getattr(Client(enforce_csrf_checks=True), method)("/api/v1/nowhere")
    assert (response.status_code, response.json()["detail"]) == (404, DETAILS[404])
