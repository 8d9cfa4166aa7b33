"""A form that is sent twice acts once, and ends where the first did."""

import copy
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test import Client

from cybernetics.models import Board, Invitation, SentForm, Token, User
from goals.models import Goal, Message
from tests.accounts.browsing import PASSWORD, invitation_path, shown_once, signed_in_as

JOINING = {"username": "newcomer", "password1": PASSWORD, "password2": PASSWORD}
A_TOKEN = {"name": "CI", "kind": "agent", "organisation": "team"}


def browser_of(person=None):
    client = Client(enforce_csrf_checks=True)
    if person:
        client.force_login(person.user)
    return client


def twin(client):
    """The same browser, if it never gets the replies that `client` gets from now on."""
    other = browser_of()
    other.cookies = copy.deepcopy(client.cookies)
    return other


def filled(client, address, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(address).text)[1]
    return {"csrfmiddlewaretoken": token, **fields}


@pytest.mark.parametrize(
    ("action", "fields", "made"),
    [
        ("/boards/", {"title": "Another", "organisation": "team"}, Board),
        ("/boards/{board}/goals/", {"title": "Write the notes"}, Goal),
        ("/boards/{board}/say/", {"text": "Hello"}, Message),
        ("/account/", A_TOKEN, Token),
        ("/orgs/team/", {"role": "member", "days": 7}, Invitation),
    ],
)
def test_sent_at_once_or_again_it_acts_once(team, board, model, action, fields, made):
    client, action, before = browser_of(team.admin), action.format(board=board.pk), made.objects.count()
    form, together = filled(client, "/", **fields), threading.Barrier(3)

    def send(browser):
        together.wait()
        try:
            return browser.post(action, form)
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        replies = [*pool.map(send, [twin(client) for _ in range(3)]), client.post(action, form)]
    [(status, *_)] = {(reply.status_code, reply.get("Location"), reply.content) for reply in replies}
    assert (status < 400, made.objects.count()) == (True, before + 1)

    client.post(action, filled(client, "/", **fields))
    assert made.objects.count() == before + 2


@pytest.mark.parametrize("first_reply_arrives", [True, False])
def test_joining_twice_leaves_the_person_signed_in(team, first_reply_arrives):
    client, path = browser_of(), invitation_path(team)
    form = filled(client, path, **JOINING)
    first = (client if first_reply_arrives else twin(client)).post(path, form)
    second = client.post(path, form)
    assert (second.status_code, second["Location"], signed_in_as(client)) == (302, first["Location"], "newcomer")
    assert User.objects.filter(username="newcomer").count() == 1


def test_a_reply_is_stored_sealed_and_given_to_no_other_browser(team):
    client = browser_of(team.member)
    form = filled(client, "/account/", **A_TOKEN)
    secret = shown_once(client.post("/account/", form))
    stored = str(list(SentForm.objects.values()))
    assert (SentForm.objects.count(), secret in stored, form["csrfmiddlewaretoken"] in stored) == (1, False, False)

    other = browser_of(team.colleague)
    other.get("/")
    assert other.post("/account/", form).status_code == 403
    client.post("/accounts/logout/", filled(client, "/"))
    assert client.post("/account/", form).url.startswith("/accounts/login/")


def test_a_refused_form_can_be_sent_again(team, board, settings, model):
    client, action = browser_of(team.member), f"/boards/{board.pk}/goals/"
    form = filled(client, "/", title="Write the notes")
    settings.DEFAULT_MODEL = ""
    assert client.post(action, form).status_code >= 400
    settings.DEFAULT_MODEL = "openai/scripted"
    assert (client.post(action, form).status_code, Goal.objects.count()) == (302, 1)


def test_after_a_crash_it_says_that_the_form_took_effect(team, monkeypatch):
    client = browser_of(team.member)
    client.raise_request_exception = False
    form = filled(client, "/", title="Another", organisation="team")
    with monkeypatch.context() as patch:
        patch.setattr("goals.pages.views.home.go", None)
        assert client.post("/boards/", form).status_code == 500
    again = client.post("/boards/", form)
    assert (again.status_code, "took effect" in again.text, Board.objects.count()) == (409, True, 1)
