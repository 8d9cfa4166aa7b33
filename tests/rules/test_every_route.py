"""Every route of the API, the pages, MCP and the sockets, with every kind of caller. A new one needs a row here.

The pages of the admin site are generated, and tests/admin/test_access.py walks them.
"""

import asyncio
from typing import get_args

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import URLPattern, get_resolver, reverse

from cybernetics.access import TERMINAL
from cybernetics.actions.members import add_member, create_token, invite
from cybernetics.asgi import application
from cybernetics.models import Event, Organisation, Role
from goals.api.urls import api
from goals.pages import sockets
from goals.tool import ToolArguments
from tests.mcp.assistant import Assistant
from tests.mcp.servers import Served
from tests.pages.scene import SCREENSHOT
from tests.pages.test_sockets import REFUSED, WAIT, on_a_loop, socket_of
from tests.rules.walking import (
    ADMINS,
    AUDITORS,
    DECIDERS,
    DRIVERS,
    OPERATORS,
    READERS,
    SIGNED_IN,
    UNLISTED,
    rolled_back,
    status_for,
    status_for_unlisted,
)
from tests.support.driving import ok
from tests.support.team import Api

# The method, the path, the body, who may use it, and what they get in this scene.
API = [
    ("get", "/boards", None, SIGNED_IN, 200),
    ("post", "/boards", {"title": "Another"}, DECIDERS | {"outsider"}, 200),
    ("post", "/boards", {"title": "Another", "workspace": "/outside/the/roots"}, ADMINS | {"outsider"}, 422),
    ("get", "/boards/{id}", None, READERS, 200),
    ("patch", "/boards/{id}", {"title": "New"}, ADMINS, 200),
    ("patch", "/boards/{id}", {"autoConfirm": "tested"}, ADMINS, 200),
    ("post", "/boards/{id}/tool", {"action": "plan", "goals": [{"key": "a", "title": "A"}]}, DRIVERS, 200),
    ("post", "/boards/{id}/tool", {"action": "list"}, READERS, 200),
    ("post", "/boards/{id}/tool", {"action": "start", "title": "More"}, DRIVERS, 200),
    (
        "post",
        "/boards/{id}/tool",
        {"title": "More", "hiddenChecks": [{"command": "true"}], "waitSeconds": 0},
        DECIDERS,
        200,
    ),
    *(
        ("get", f"/boards/{{id}}/{name}", None, READERS, 200)
        for name in ("events", "usage", "suggestions", "goals", "messages", "proposals", "approvals")
    ),
    ("post", "/boards/{id}/messages", {"text": "Hello"}, DECIDERS, 200),
    ("upload", "/boards/{id}/messages/with-files", {"text": "Hello"}, DECIDERS, 200),
    ("upload", "/boards/{id}/files", {}, DECIDERS, 200),
    ("post", "/boards/{id}/clone", {"url": "not a URL"}, ADMINS, 422),
    ("post", "/boards/{id}/sync", None, DECIDERS, 409),
    ("post", "/boards", {"title": "Another", "repository": {"url": "/outside/the/roots"}}, ADMINS | {"outsider"}, 422),
    ("get", "/boards/{id}/pulls", None, READERS, 200),
    ("get", "/boards/{id}/routines", None, READERS, 200),
    ("post", "/boards/{id}/routines", {"title": "Another"}, DECIDERS, 200),
    ("get", "/routines/{id}", None, READERS, 200),
    ("patch", "/routines/{id}", {"enabled": False}, DECIDERS, 200),
    ("delete", "/routines/{id}", None, DECIDERS, 200),
    ("post", "/routines/{id}/run", None, DRIVERS, 200),
    ("get", "/orgs/{slug}/config", None, READERS, 200),
    ("patch", "/orgs/{slug}/config", {"maxRounds": 5}, ADMINS, 200),
    ("get", "/goals/{goalId}", None, READERS, 200),
    ("get", "/orgs/{slug}/events", None, AUDITORS, 200),
    ("get", "/orgs/{slug}/usage", None, READERS, 200),
    ("get", "/orgs/{slug}/key", None, READERS, 200),
    ("get", "/goals/{goalId}/evidence", None, READERS, 200),
    ("get", "/goals/{goalId}/patch", None, READERS, 200),
    ("get", "/goals/{goalId}/rounds/{round}/artifacts/{index}", None, READERS, 200),
    ("get", "/goals/{goalId}/rounds/{round}/screenshots/{name}", None, READERS, 200),
    ("get", "/goals/{goalId}/hidden-checks", None, DECIDERS | {"reviewer"}, 200),
    ("post", "/goals/{goalId}/allow-changes", None, DECIDERS, 409),
    ("post", "/goals/{goalId}/accept-failures", None, DECIDERS, 409),
    ("post", "/goals/{goalId}/work-in-place", None, DECIDERS, 409),
    ("post", "/goals/{goalId}/confirm", {"acceptWarnings": True}, DECIDERS, 200),
    ("post", "/goals/{goalId}/answer", {"text": "Again"}, DECIDERS, 200),
    ("post", "/goals/{goalId}/budget", {"tokens": 5_000_000}, DECIDERS, 200),
    ("post", "/goals/{goalId}/recheck", None, DECIDERS, 200),
    ("post", "/goals/{goalId}/resolve", None, DECIDERS, 409),
    ("post", "/goals/{goalId}/discard", None, DECIDERS, 409),
    ("post", "/goals/{goalId}/rounds/{round}/undo", None, DECIDERS, 200),
    ("post", "/goals/{goalId}/undo", {"round": 7}, DECIDERS, 409),
    ("post", "/goals/{goalId}/rounds/{round}/deferred/{index}", None, DECIDERS, 200),
    ("post", "/proposals/{id}", {"decision": "accept"}, DECIDERS, 200),
    ("post", "/approvals/{id}", {"decision": "allow"}, DECIDERS, 200),
    ("post", "/approvals/{id}/revoke", None, DECIDERS, 409),
]
TOOL = {"list": READERS, "collect": READERS, "round": DRIVERS, "start": DRIVERS, "revise": DRIVERS, "cancel": DRIVERS}
TOOL |= {"plan": DRIVERS}
SOCKETS = {"ws/": SIGNED_IN | {"unlisted"}, "ws/boards/<slug:board_id>/": READERS}
# These need nobody to be signed in, and have tests of their own.
OPEN = {"healthz", "readyz", "metrics", "set_language", "invitation", "sign_in_link"}
OPEN |= {"repository_webhook"}
OPEN |= {"account_login", "account_logout", "account_inactive", "openid_connect_login", "openid_connect_callback"}


def pages(scene, team):
    """The name, who may use it, its arguments, what is posted (None for a GET), and what they get."""
    board, goal, run, slug = [scene.board.pk], [scene.goal.pk], [scene.run.pk], ["team"]
    organisation, colleague = {"organisation": "team"}, ["team", team.colleague.user.pk]
    invite(team.organisation, Role.MEMBER, actor=TERMINAL)
    plan = [ok(team.agent.api.tool(scene.board, "plan", goals=[{"key": "a", "title": "A"}]))["proposalId"]]
    return [
        ("home", SIGNED_IN, [], None, 200),
        ("inbox", SIGNED_IN, [], None, 200),
        ("account", SIGNED_IN, [], None, 200),
        ("account", READERS - OPERATORS, [], {**organisation, "name": "CI", "kind": "agent"}, 200),
        ("account_password", SIGNED_IN, [], None, 302),
        ("account_password", SIGNED_IN, [], {}, 422),
        ("account_unlink", SIGNED_IN, [], {}, 302),
        ("token_revoke", {"member"}, [team.member.user.memberships.get().tokens.get().pk], {}, 302),
        ("organisation", READERS, slug, None, 200),
        ("organisation", ADMINS, slug, {"role": "member", "days": 7}, 200),
        ("invitation_revoke", ADMINS, [*slug, team.organisation.invitations.get().pk], {}, 302),
        ("member_role", ADMINS, colleague, {"role": "admin"}, 302),
        ("member_remove", ADMINS, colleague, None, 200),
        ("member_remove", ADMINS, colleague, {}, 302),
        ("usage", READERS, slug, None, 200),
        ("audit", AUDITORS, slug, None, 200),
        ("audit_event", AUDITORS, [*slug, *board, 1], None, 200),
        ("audit_export", AUDITORS, [*slug, "csv"], None, 200),
        ("audit_chains", AUDITORS, slug, None, 200),
        ("audit_chains", AUDITORS, slug, {}, 200),
        ("redact", OPERATORS, slug, None, 200),
        ("redact", OPERATORS, slug, {"secret": "x"}, 422),
        ("board", READERS, board, None, 200),
        ("files", READERS, board, None, 200),
        ("download_file", READERS, board, None, 404),  # it names no file
        ("earlier_messages", READERS, board, None, 200),
        ("goal", READERS, goal, None, 200),
        ("diff", READERS, [*goal, 1], None, 200),
        ("whole_diff", READERS, goal, None, 200),
        ("patch", READERS, goal, None, 200),
        ("evidence", READERS, goal, None, 200),
        ("public_key", READERS, slug, None, 200),
        ("round_patch", READERS, [*goal, 1], None, 200),
        ("artifact", READERS, [*goal, 1, 0], None, 200),
        ("screenshot", READERS, [*goal, 1, SCREENSHOT], None, 200),
        ("attachment", READERS, [scene.message.pk, 0], None, 200),
        ("run", READERS, run, None, 200),
        ("earlier_steps", READERS, run, None, 200),
        ("connect_model", ADMINS, slug, {"provider": "openai", "model": "other", "anyway": "yes"}, 302),
        ("new_board", DECIDERS, [], {**organisation, "title": "Another"}, 302),
        ("new_board", ADMINS, [], {**organisation, "title": "Another", "workspace": "/outside/the/roots"}, 422),
        ("new_repository_board", ADMINS, [], {**organisation, "url": "/outside/the/roots"}, 422),
        ("board_repository", ADMINS, board, {"url": "/outside/the/roots"}, 422),
        ("sync", DECIDERS, board, {}, 409),
        ("demo", DECIDERS, [], organisation, 302),
        ("board_archive", ADMINS, board, None, 200),
        ("board_archive", ADMINS, board, {}, 302),
        ("board_settings", ADMINS, board, None, 200),
        ("board_settings", ADMINS, board, {"title": "Renamed"}, 302),
        ("board_access", ADMINS, board, None, 200),
        ("board_access", ADMINS, board, {"private": "on"}, 302),
        ("take_suggestions", ADMINS, board, {"shown": "something else"}, 409),
        ("allow_host", ADMINS, board, {"host": "example.com"}, 302),
        ("say", DECIDERS, board, {"text": "Hello"}, 302),
        ("say_again", DECIDERS, [scene.message.pk], {}, 302),
        ("control_mode", DECIDERS, board, {"mode": "on"}, 302),
        ("new_goal", DECIDERS, board, {"title": "Another"}, 302),
        ("new_routine", DECIDERS, board, None, 200),
        ("new_routine", DECIDERS, board, {"title": "Another", "timezone": "UTC"}, 302),
        ("edit_routine", DECIDERS, [scene.routine.pk], None, 200),
        ("edit_routine", DECIDERS, [scene.routine.pk], {"title": "Changed", "timezone": "UTC"}, 302),
        *((f"{verb}_routine", DECIDERS, [scene.routine.pk], {}, 302) for verb in ("run", "switch", "delete")),
        ("answer_approval", DECIDERS, [scene.approval.pk], {"decision": "goal"}, 302),
        ("revoke_grant", DECIDERS, [scene.approval.pk], {}, 409),  # it is not granted
        ("answer_proposal", DECIDERS, [scene.proposal.pk], {"decision": "decline"}, 302),
        ("plan", READERS, plan, None, 200),
        ("edit_plan", DECIDERS, plan, None, 200),
        ("edit_plan", DECIDERS, plan, {"title": "Another"}, 302),
        ("answer_proposal", DECIDERS, plan, {"decision": "accept"}, 302),
        ("drift", DECIDERS, goal, None, 204),
        ("confirm", DECIDERS, goal, {"round": 1}, 302),
        ("resolve", DECIDERS, goal, {}, 409),  # it is not isolated
        ("discard", DECIDERS, goal, {}, 409),
        ("allow_changes", DECIDERS, goal, {}, 409),  # it changed no test
        ("accept_failures", DECIDERS, goal, {}, 409),
        ("work_in_place", DECIDERS, goal, {}, 409),
        ("recheck", DECIDERS, goal, {}, 302),
        ("answer", DECIDERS, goal, {"text": "More"}, 302),
        ("continue", DECIDERS, goal, {}, 302),
        ("cancel", DECIDERS, goal, {}, 302),
        ("budget", DECIDERS, goal, {"tokens": 5_000_000}, 302),
        ("revise", DECIDERS, goal, None, 200),
        ("revise", DECIDERS, goal, {"title": "Changed", "reason": "It was wrong"}, 302),
        ("start_deferred", DECIDERS, [*goal, 1, 0], {}, 302),
        # Last, since files are not rolled back.
        ("undo_all", DECIDERS, goal, {"round": 7}, 409),
        ("undo", DECIDERS, [*goal, 1], {}, 302),
        ("upload", DECIDERS, board, {"files": SimpleUploadedFile("data.csv", b"")}, 302),
        ("delete_file", DECIDERS, board, {"path": "absent"}, 404),
        ("put_back", DECIDERS, [*board, 0], {}, 404),
        ("clone", ADMINS, board, {"url": ""}, 422),
    ]


@pytest.fixture
def tokens(team, unlisted):
    """The operator's is of another organisation, and there it stays."""
    elsewhere = add_member(Organisation.objects.get(slug="other"), "operator", Role.ADMIN, actor=TERMINAL)
    people = {name: getattr(team, name).token for name in ("admin", "member", "reviewer", "outsider")}
    people |= {name: person.token for name, person in unlisted.items()}
    return people | {"token": team.agent.token, "operator": create_token(elsewhere, "person", actor=TERMINAL)}


def test_the_api(scene, tokens):
    spec = api.get_openapi_schema(path_prefix="")["paths"]
    routes = {(method, f"/{path.lstrip('/')}") for path, methods in spec.items() for method in methods}
    assert routes == {(method.replace("upload", "post"), path) for method, path, *_ in API}

    ids = {"boards": scene.board.pk, "proposals": scene.proposal.pk, "approvals": scene.approval.pk}
    ids["routines"] = scene.routine.pk
    clients = {name: Api(token) for name, token in (tokens | {"nobody": "", "forger": "cyb_wrong"}).items()}
    for method, route, body, audience, status in API:
        in_goal = {"goalId": scene.goal.pk, "round": 1, "index": 0, "name": SCREENSHOT}
        path = route.format(id=ids.get(route.split("/")[1]), slug="team", **in_goal)
        for name, client in clients.items():
            with rolled_back():
                if method == "upload":
                    files = {"files": SimpleUploadedFile("upload.txt", b"x")}
                    response = client.client.post(f"/api/v1{path}", body | files)
                else:
                    response = getattr(client, method)(path, *([body] if body else []))
            expected = status_for(name.replace("operator", "outsider"), audience, status) if name in tokens else 401
            if name in UNLISTED:
                on_the_board = route != "/boards" and not route.startswith("/orgs/")
                expected = status_for_unlisted(name, audience, status, on_the_board=on_the_board)
                assert on_the_board or scene.board.pk not in response.text, route
            assert response.status_code == expected, (route, name)
            assert response.status_code == 200 or response.json()["detail"]


def test_boards_are_listed_to_their_own_organisation(board, tokens):
    listed = {name for name, token in tokens.items() if ok(Api(token).get("/boards"))["items"]}
    assert listed == {"admin", "member", "reviewer", "token"}
    assert Api("").client.get("/healthz").status_code == 200


def names_in(patterns):
    for pattern in patterns:
        if isinstance(pattern, URLPattern):
            yield pattern.name or pattern.callback.__name__
        elif pattern.namespace not in ("admin", "api"):
            yield from names_in(pattern.url_patterns)


def test_the_pages(scene, team, unlisted):
    rows = pages(scene, team)
    assert set(names_in(get_resolver().url_patterns)) == OPEN | {name for name, *_ in rows}

    people = {name: getattr(team, name).web for name in ("operator", "admin", "member", "reviewer", "outsider")}
    strangers = [Client(), team.agent.api.client, team.admin.api.client]  # no token opens a page
    off_the_board = unlisted["unlisted"].web
    without_csrf_token = Client(enforce_csrf_checks=True)
    without_csrf_token.force_login(team.admin.user)
    readable = {route for route, _audience, _arguments, data, _status in rows if data is None}
    for route, audience, arguments, data, status in rows:
        address, events = reverse(route, args=arguments), Event.objects.count()
        method = "get" if data is None else "post"
        for name, client in people.items():
            with rolled_back():
                response = getattr(client, method)(address, data)
                assert name in audience or Event.objects.count() == events, (route, name)
            not_theirs = route in ("account", "token_revoke") and name not in audience
            assert response.status_code == (404 if not_theirs else status_for(name, audience, status)), (route, name)
            assert name != "outsider" or scene.goal.title not in response.text, route
        with rolled_back():
            response = getattr(off_the_board, method)(address, data)
        if not address.startswith(("/orgs/", "/account")) and arguments:
            assert response.status_code == 404, route
        assert scene.goal.title not in response.text, route
        assert scene.board.pk in address or scene.board.pk not in response.text, route
        for client in strangers:
            assert getattr(client, method)(address, data).url.startswith(reverse("account_login")), route
        if data is not None:
            assert without_csrf_token.post(address, data).status_code == 403, route
            assert route in readable or team.admin.web.get(address).status_code == 405, route
        assert Event.objects.count() == events, route


def test_mcp(scene, tokens):
    """Whoever calls is a model, so a person's token has only an agent's rights."""
    assert set(TOOL) == set(get_args(ToolArguments.model_fields["action"].annotation))
    arguments = {"board": scene.board.pk, "goalId": scene.proposal.goal_id, "reason": "r", "objective": "Less"}

    async def try_all(assistant):
        async with assistant.connected() as client:
            offered = {each.name for each in (await client.list_tools()).tools}
            sees = bool((await client.call_tool("cybernetics_boards", {})).structured_content["boards"])
            assert offered == {"cybernetics", "cybernetics_boards", *["cybernetics_routines"] * sees}
            calls = {action: arguments | {"action": action, "waitSeconds": 0} for action in TOOL}
            return sees, {
                action: (await client.call_tool("cybernetics", calls[action])).content[0].text for action in TOOL
            }

    served = Served(application, lifespan="off")
    try:
        got = {name: asyncio.run(try_all(Assistant(served.url, token, ""))) for name, token in tokens.items()}
    finally:
        served.stop()
    for name, (sees, replies) in got.items():
        assert sees == (name not in ("outsider", "operator", *UNLISTED)), name
        for action, reply in replies.items():
            assert ("no board" in reply) == (not sees), (action, name)
            assert ("change nothing" in reply) == (sees and name not in TOOL[action]), (action, name)
        assert ("proposalId" in replies["revise"]) == (sees and name in DRIVERS), name


@on_a_loop
async def test_the_sockets(board, team, unlisted):
    assert {str(route.pattern) for route in sockets.urlpatterns} == set(SOCKETS)
    for route, audience in SOCKETS.items():
        for name in ("operator", "admin", "member", "reviewer", "outsider", "unlisted", "nobody"):
            person = unlisted.get(name) or getattr(team, name, None)
            socket = await socket_of(person, f"/{route}".replace("<slug:board_id>", board.pk))
            await socket.connect(WAIT)
            first = await socket.receive_output(WAIT)
            assert "hello" in first["text"] if name in audience else first == REFUSED, (route, name)
            await socket.disconnect(timeout=WAIT)
