import pytest

from cybernetics.models import Organisation
from gate.sandbox import Backend
from gate.sandbox.detection import VARIABLE, problem_with


def choose(backend, monkeypatch):
    if problem := problem_with(backend):
        pytest.skip(f"{backend} does not work here: {problem}")
    monkeypatch.setenv(VARIABLE, backend)


@pytest.fixture
def bubblewrap(monkeypatch):
    choose(Backend.BUBBLEWRAP, monkeypatch)


@pytest.fixture(params=[Backend.BUBBLEWRAP, Backend.LANDLOCK])
def sandbox(request, monkeypatch, team):
    choose(request.param, monkeypatch)
    # Landlock serves one organisation, besides the local one.
    Organisation.objects.filter(slug="other").update(slug=Organisation.LOCAL_SLUG)
    return request.param
