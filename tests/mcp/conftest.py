import pytest

from cybernetics.models import Event
from gate.catalogue import tools_for_round
from gate.mcp.policies import refresh_tools, set_policy
from gate.mcp.servers import add_server
from gate.sandbox import Backend, Mode, Site
from tests.mcp.servers import OwnServer


@pytest.fixture
def own():
    server = OwnServer()
    yield server
    server.stop()


@pytest.fixture
def loopback_is_public(monkeypatch):
    """Lets a test's own server stand for one on the internet, through the same guarded client."""
    monkeypatch.setattr("cybernetics.network.is_public", lambda address: address == "127.0.0.1")


@pytest.fixture
def connect(team):
    """Adds a server as the operator, and lists its tools."""

    def connect(name="wiki", *, key="", **setup):
        actor, setup = team.operator.actor, {"allow_private": "url" in setup} | setup
        server = add_server(team.organisation, name, actor=actor, key=key, **setup)
        refresh_tools(server, actor=actor)
        return server

    return connect


@pytest.fixture
def wiki(connect, own):
    return connect(url=own.url)


@pytest.fixture
def decide(team):
    def decide(server, name, policy, *, read_only=False):
        set_policy(server.tools.get(remote_name=name), actor=team.admin.actor, policy=policy, read_only=read_only)

    return decide


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, tmp_path, private=tmp_path / "private", mode=Mode.WRITE, backend=Backend.NONE)


@pytest.fixture
def use(team, site):
    """Calls a tool as a task agent would, with whatever approval it needs."""

    def use(name, alive=lambda: True, **arguments):
        tool = tools_for_round(team.organisation.pk, read_only=False)[name]
        parsed = tool.parse(arguments)
        return tool.run(parsed, site, access=tool.needs(parsed, site), alive=alive)

    return use


@pytest.fixture
def events(team):
    """The organisation's audit events of a type."""
    return lambda type: list(Event.objects.filter(organisation=team.organisation, type=type).order_by("seq"))
