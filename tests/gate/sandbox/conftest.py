import pytest

from gate.sandbox import Backend
from tests.gate.sandbox.fixtures import make_host


@pytest.fixture(params=list(Backend))
def anywhere(request, tmp_path):
    return make_host(tmp_path, request.param)


@pytest.fixture(params=[Backend.BUBBLEWRAP, Backend.LANDLOCK])
def host(request, tmp_path):
    return make_host(tmp_path, request.param)


@pytest.fixture
def bubblewrap(tmp_path):
    return make_host(tmp_path, Backend.BUBBLEWRAP)
