"""What is saved in admin shows in the requests that reach a model."""

import pytest

from cybernetics.models import Provider
from goals.actions.messages import post_message
from tests.admin.forms import Form, list_url, url_of
from tests.support.model_server import ModelServer

SERVER_KEY = "key-of-the-server"


@pytest.fixture
def next_request(team, board, work):
    def ask(server):
        seen = len(server.requests)
        post_message(board, "Hello.", actor=team.member.actor)
        work()
        return server.requests[seen]

    return ask


@pytest.fixture
def servers_own(model, settings):
    with ModelServer() as server:
        settings.SERVER_PROVIDERS = {"openai": {"api_key": SERVER_KEY, "base_url": server.url}}
        settings.DEFAULT_MODEL = "openai/scripted"
        yield server


def test_flipping_the_gate_shows_in_the_next_request(card, servers_own, next_request):
    gated = next_request(servers_own)
    assert set(gated.tools) == {"read", "glob", "grep", "ask_user_question", "cybernetics"}
    assert "HARD GATE ACTIVE" in gated.system

    card().save(hard_gate=False)
    ungated = next_request(servers_own)
    assert set(ungated.tools) == {*gated.tools, "bash", "edit", "write"}
    assert "HARD GATE ACTIVE" not in ungated.system

    card().save(hard_gate="on", gate_allowlist=[], tool_name="goals")
    assert next_request(servers_own).tools == ["goals"]


@pytest.mark.parametrize("key", ["", "key-of-the-organisation"])
def test_the_servers_key_never_reaches_an_organisations_url(
    team, servers_own, own_server, next_request, loopback_is_public, key
):
    assert next_request(servers_own).headers["Authorization"] == f"Bearer {SERVER_KEY}"

    form = Form(team.admin, list_url(Provider, "add"))
    form.save(name="openai", kind="openai-compatible", base_url=own_server.url, api_key=key)

    request = next_request(own_server)
    assert request.headers["Authorization"] == f"Bearer {key or 'none'}"
    assert SERVER_KEY not in f"{request.headers} {request.body}"


def test_a_private_address_is_closed_once_the_grant_is_taken_back(team, card, provider, own_server, board, work):
    card().save(session_model="own/scripted")
    Form(team.operator, url_of(provider)).save(allow_private=False)

    post_message(board, "Hello.", actor=team.member.actor)
    work()

    assert own_server.requests == []
    assert board.messages.filter(text__contains="is a private address").exists()
