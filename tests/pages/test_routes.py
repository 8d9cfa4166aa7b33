"""Every route, for each kind of person."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import URLPattern, reverse

from cybernetics.models import Event
from goals.pages import urls

EVERYONE, READERS, DECIDERS, ADMINS = "everyone", "readers", "deciders", "admins"
WITH_A_PAGE = ("revise", "board_settings")


def routes(scene):
    """Name, who may use it, its arguments, what is posted (None for a GET), and the status that they get."""
    board, goal, run = [scene.board.pk], [scene.goal.pk], [scene.run.pk]
    organisation = {"organisation": scene.board.organisation.slug}
    return [
        ("home", EVERYONE, [], None, 200),
        ("inbox", EVERYONE, [], None, 200),
        ("board", READERS, board, None, 200),
        ("earlier_messages", READERS, board, None, 200),
        ("goal", READERS, goal, None, 200),
        ("diff", READERS, [*goal, 1], None, 200),
        ("patch", READERS, goal, None, 200),
        ("round_patch", READERS, [*goal, 1], None, 200),
        ("artifact", READERS, [*goal, 1, 0], None, 200),
        ("attachment", READERS, [scene.message.pk, 0], None, 200),
        ("run", READERS, run, None, 200),
        ("earlier_steps", READERS, run, None, 200),
        ("drift", DECIDERS, goal, None, 204),
        ("revise", DECIDERS, goal, None, 200),
        ("new_board", DECIDERS, [], {**organisation, "title": "Another"}, 302),
        ("new_board", ADMINS, [], {**organisation, "title": "Another", "workspace": "/outside/the/roots"}, 422),
        ("demo", DECIDERS, [], organisation, 302),
        ("say", DECIDERS, board, {"text": "Hello"}, 302),
        ("say_again", DECIDERS, [scene.message.pk], {}, 302),
        ("control_mode", DECIDERS, board, {"mode": "on"}, 302),
        ("upload", DECIDERS, board, {"files": SimpleUploadedFile("data.csv", b"1")}, 302),
        ("clone", ADMINS, board, {"url": "not a URL"}, 422),
        ("board_settings", ADMINS, board, None, 200),
        ("board_settings", ADMINS, board, {"title": "Renamed"}, 302),
        ("take_suggestions", ADMINS, board, {"shown": "something else"}, 409),
        ("allow_host", ADMINS, board, {"host": "example.com"}, 302),
        ("answer_approval", DECIDERS, [scene.approval.pk], {"decision": "goal"}, 302),
        ("revoke_grant", DECIDERS, [scene.approval.pk], {}, 302),
        ("answer_proposal", DECIDERS, [scene.proposal.pk], {"decision": "decline"}, 302),
        ("budget", DECIDERS, goal, {"tokens": 5_000_000}, 302),
        ("undo", DECIDERS, [*goal, 1], {}, 302),
        ("confirm", DECIDERS, goal, {"round": 1}, 409),  # the upload and the undo have changed its files
        ("resolve", DECIDERS, goal, {}, 409),  # it is not isolated
        ("discard", DECIDERS, goal, {}, 409),
        ("recheck", DECIDERS, goal, {}, 302),
        ("answer", DECIDERS, goal, {"text": "More"}, 409),  # it is being measured again
        ("cancel", DECIDERS, goal, {}, 302),
        ("continue", DECIDERS, goal, {}, 302),
        ("revise", DECIDERS, goal, {"title": "Changed", "reason": "It was wrong"}, 302),
        ("start_deferred", DECIDERS, [*goal, 1, 0], {}, 302),
        ("new_goal", DECIDERS, board, {"title": "Another"}, 302),
    ]


def visit(client, name, arguments, data):
    address = reverse(name, args=arguments)
    return client.get(address) if data is None else client.post(address, data)


def names_in(patterns):
    for pattern in patterns:
        if not isinstance(pattern, URLPattern):
            yield from names_in(pattern.url_patterns)
        elif pattern.callback.__module__.startswith("goals.pages.views"):
            yield pattern.name


@pytest.mark.parametrize("role", ["admin", "member"])
def test_those_who_decide_can_use_their_routes(scene, team, role):
    assert {name for name, *_ in routes(scene)} == set(names_in(urls.urlpatterns))
    for name, who, arguments, data, status in routes(scene):
        expected = 403 if who == ADMINS and role == "member" else status
        assert visit(getattr(team, role).web, name, arguments, data).status_code == expected, name


def test_nobody_else_changes_anything(scene, team):
    events = Event.objects.count()
    without_csrf_token = Client(enforce_csrf_checks=True)
    without_csrf_token.force_login(team.admin.user)
    for name, who, arguments, data, status in routes(scene):
        route = (name, arguments, data)
        assert visit(team.reviewer.web, *route).status_code == (status if who in (EVERYONE, READERS) else 403), name
        outsider = visit(team.outsider.web, *route)
        assert outsider.status_code == (200 if who == EVERYONE else 404), name
        assert scene.goal.title not in outsider.text, name
        assert visit(Client(), *route).url.startswith(reverse("account_login")), name
        if data is not None:
            assert visit(without_csrf_token, *route).status_code == 403, name
            assert team.admin.web.get(reverse(name, args=arguments)).status_code == 405 or name in WITH_A_PAGE
    assert Event.objects.count() == events


def test_a_reviewer_is_offered_no_control(scene, team):
    for address in (f"/goals/{scene.goal.pk}/", f"/goals/{scene.approval.goal_id}/", "/inbox/", "/"):
        assert "hx-post" in team.member.web.get(address).text
        assert "hx-post" not in team.reviewer.web.get(address).text


def test_a_signed_out_page_is_told_so_instead_of_redirected(board):
    response = Client().post(reverse("say", args=[board.pk]), {"text": "Hello"}, headers={"HX-Request": "true"})
    assert (response.status_code, "signed out" in response.text) == (403, True)


@pytest.mark.parametrize("query", ["page=-1", "page=x", "page=²", f"page={'9' * 40}", "page=999999999999999", "q=%00"])
def test_nonsense_in_an_address_is_harmless(board, team, query):
    for address in (f"/boards/{board.pk}/?{query}", f"/boards/{board.pk}/?tab=control&{query}", f"/inbox/?{query}"):
        assert team.member.web.get(address).status_code == 200


def test_an_id_that_no_database_could_hold_is_not_found(team):
    for address in (f"/runs/{10**30}/", "/goals/%00/", f"/messages/{10**30}/files/0/"):
        assert team.member.web.get(address).status_code == 404
