import pytest

from cybernetics import network
from cybernetics.access import TERMINAL
from cybernetics.actions.members import add_member
from cybernetics.actions.organisations import create_organisation
from cybernetics.actions.providers import add_provider
from cybernetics.models import Role
from tests.admin.forms import Form, url_of
from tests.support.model_server import ModelServer


@pytest.fixture
def card(team):
    """Opens the settings page."""
    return lambda person=team.admin: Form(person, url_of(team.organisation.config))


@pytest.fixture
def neighbour(team):
    """Another organisation. The outsider is its admin, and the team's admin only a member."""
    organisation = create_organisation("neighbour", name="Next door", actor=TERMINAL)
    add_member(organisation, team.outsider.user.username, Role.ADMIN, actor=TERMINAL)
    add_member(organisation, team.admin.user.username, Role.MEMBER, actor=TERMINAL)
    return organisation


@pytest.fixture
def own_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def provider(team, own_server):
    values = {"kind": "openai-compatible", "base_url": own_server.url, "api_key": "key-of-the-organisation"}
    return add_provider(team.organisation, "own", **values, allow_private=True, actor=TERMINAL)


@pytest.fixture
def loopback_is_public(monkeypatch):
    """Lets a scripted server stand for one on the internet."""
    monkeypatch.setattr(network, "is_public", lambda address: address == "127.0.0.1")


@pytest.fixture
def no_map():
    """These tests are about the settings, so they begin with none stored."""
