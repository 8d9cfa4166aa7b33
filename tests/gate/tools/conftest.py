import pytest

from gate.sandbox import Access, Backend
from gate.tools import BUILTIN_TOOLS
from tests.gate.sandbox.fixtures import Host


@pytest.fixture
def host(tmp_path):
    """File tools run in this process, so they need no backend."""
    return Host(tmp_path.resolve(), Backend.NONE)


@pytest.fixture
def needs(host):
    def needs(name, site=None, **arguments):
        tool = BUILTIN_TOOLS[name]
        return tool.needs(tool.parse(arguments), site or host.site())

    return needs


@pytest.fixture
def call(host):
    def call(name, site=None, access=None, alive=lambda: True, room=None, **arguments):
        tool = BUILTIN_TOOLS[name]
        parsed = tool.narrowed(tool.parse(arguments), room) if room else tool.parse(arguments)
        return tool.run(parsed, site or host.site(), access=access or Access(), alive=alive)

    return call
