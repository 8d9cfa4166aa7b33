"""Every route, with an admin, a member, a reviewer, an outsider, an agent's token and no token."""

import pytest
from django.db import transaction

from goals.api.urls import api
from tests.support.driving import ok
from tests.support.model_server import call
from tests.support.scripts import runs, steps, triage, writes
from tests.support.team import Api

ALLOWED = {
    "read": {"admin", "member", "reviewer", "agent"},
    "drive": {"admin", "member", "agent"},
    "decide": {"admin", "member"},
    "manage": {"admin"},
}
# The last column is what those who may use the route get, in this scene.
ROUTES = [
    ("get", "/boards/{id}", None, "read", 200),
    ("patch", "/boards/{id}", {"title": "New"}, "manage", 200),
    ("post", "/boards/{id}/tool", {"action": "list"}, "read", 200),
    ("post", "/boards/{id}/tool", {"action": "start", "title": "More"}, "drive", 200),
    *(
        ("get", f"/boards/{{id}}/{name}", None, "read", 200)
        for name in ("events", "usage", "suggestions", "goals", "messages", "proposals", "approvals")
    ),
    ("post", "/boards/{id}/messages", {"text": "Hello"}, "decide", 200),
    ("upload", "/boards/{id}/messages/with-files", {"text": "Hello"}, "decide", 200),
    ("upload", "/boards/{id}/files", {}, "decide", 200),
    ("post", "/boards/{id}/clone", {"url": "not a URL"}, "manage", 422),
    ("get", "/orgs/{slug}/config", None, "read", 200),
    ("patch", "/orgs/{slug}/config", {"maxRounds": 5}, "manage", 200),
    ("get", "/goals/{goalId}", None, "read", 200),
    ("get", "/goals/{goalId}/patch", None, "read", 200),
    ("get", "/goals/{goalId}/rounds/{round}/artifacts/{index}", None, "read", 200),
    ("post", "/goals/{goalId}/confirm", None, "decide", 200),
    ("post", "/goals/{goalId}/answer", {"text": "Again"}, "decide", 200),
    ("post", "/goals/{goalId}/budget", {"tokens": 5}, "decide", 200),
    ("post", "/goals/{goalId}/recheck", None, "decide", 200),
    ("post", "/goals/{goalId}/resolve", None, "decide", 409),
    ("post", "/goals/{goalId}/discard", None, "decide", 409),
    ("post", "/goals/{goalId}/rounds/{round}/undo", None, "decide", 200),
    ("post", "/goals/{goalId}/rounds/{round}/deferred/{index}", None, "decide", 200),
    ("post", "/proposals/{id}", {"decision": "accept"}, "decide", 200),
    ("post", "/approvals/{id}", {"decision": "allow"}, "decide", 200),
    ("post", "/approvals/{id}/revoke", None, "decide", 409),
]


def test_the_table_has_every_route():
    spec = api.get_openapi_schema(path_prefix="")["paths"]
    routes = {(method, f"/{path.lstrip('/')}") for path, methods in spec.items() for method in methods}
    tested = {(method.replace("upload", "post"), path) for method, path, *_ in ROUTES}
    assert routes == tested | {("get", "/boards"), ("post", "/boards")}


def test_who_may_use_each_route(member, model, team, board, tmp_path):
    model.task = writes("a.txt")
    model.verify = steps(call("submit_verdict", met=True, gaps=["Polish"]))
    model.triage = steps(triage(defer=[{"step": "Polish"}]))
    goal_id = member.run()["goalId"]
    proposal = ok(team.agent.api.tool(board, "revise", goalId=goal_id, objective="Other", reason="r"))["proposalId"]
    model.task = runs("true", network=True)
    member.run(isolated=True)
    ids = {"boards": board.pk, "proposals": proposal, "approvals": member.items("approvals")[0]["id"]}
    (upload := tmp_path / "upload.txt").write_text("x")

    got, expected = {}, {}
    for number, (method, route, body, right, status) in enumerate(ROUTES):
        path = route.format(id=ids.get(route.split("/")[1]), slug="team", goalId=goal_id, round=1, index=0)
        for name in ("admin", "member", "reviewer", "agent", "outsider", "nobody"):
            client = Api("") if name == "nobody" else getattr(team, name).api
            with transaction.atomic(), upload.open("rb") as file:
                if method == "upload":
                    response = client.client.post(f"/api/v1{path}", {**body, "files": file})
                else:
                    response = getattr(client, method)(path, *([body] if body else []))
                transaction.set_rollback(True)
            key = (number, route, name)
            got[key] = response.status_code
            expected[key] = {"nobody": 401, "outsider": 404}.get(name, status if name in ALLOWED[right] else 403)
            assert response.status_code == 200 or response.json()["detail"]
    assert got == expected


@pytest.mark.parametrize(
    ("name", "managed", "attached"),
    [("admin", 200, 200), ("member", 200, 403), ("reviewer", 403, 403), ("agent", 403, 403)],
)
def test_who_may_create_a_board(team, name, managed, attached):
    client = getattr(team, name).api
    assert client.post("/boards", title="B").status_code == managed
    assert client.post("/boards", title="B", workspace=str(team.root)).status_code == attached


def test_boards_are_listed_to_their_own_organisation(team, board):
    listed = {
        name: ok(getattr(team, name).api.get("/boards"))["items"]
        for name in ("admin", "member", "reviewer", "outsider")
    }
    assert {name: len(items) for name, items in listed.items()} == {
        "admin": 1,
        "member": 1,
        "reviewer": 1,
        "outsider": 0,
    }
    assert Api("cyb_wrong").get("/boards").status_code == 401
    assert Api("").client.get("/healthz").status_code == 200
