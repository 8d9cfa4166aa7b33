import pytest

from relay.forges import connect
from relay.forges.address import Address
from relay.forges.base import Forge
from tests.forges.scripted_github import ScriptedGitHub
from tests.forges.scripted_gitlab import ScriptedGitLab
from tests.support.gitea import PAGE

SCRIPTED = {
    "github": ScriptedGitHub,
    "github-enterprise": lambda: ScriptedGitHub("ghes-3.17"),
    "gitlab": ScriptedGitLab,
}


@pytest.fixture(params=["gitea", *SCRIPTED])
def product(request):
    return request.param


@pytest.fixture
def kind(product):
    return product.removesuffix("-enterprise")


@pytest.fixture
def site(product, request, monkeypatch):
    """The repository, as people use it."""
    if product == "gitea":
        yield request.getfixturevalue("repository")
        return
    monkeypatch.setattr(Forge, "PAGE_SIZE", {"per_page": str(PAGE)})
    with SCRIPTED[product]() as scripted:
        monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", scripted.host)
        yield scripted


@pytest.fixture
def forge(kind, site):
    with connect(Address.parse(site.url, kind), site.token) as client:
        yield client
