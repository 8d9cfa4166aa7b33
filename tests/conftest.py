import gc
import os
import signal
from copy import deepcopy
from dataclasses import replace
from functools import partial

import pytest
from django.core.cache import cache
from django.db import connection
from django.test.utils import setup_databases, teardown_databases
from django.utils import translation
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.organisations import set_roots
from cybernetics.jobs.queue import app
from cybernetics.models import Config
from tests.support import tables
from tests.support.driving import Desk, Driver, ok
from tests.support.gitea import Gitea
from tests.support.installation import Installation
from tests.support.scripts import ScriptedModel
from tests.support.team import make_team
from tests.support.working import work_until_quiet

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since some tests mostly wait."""
    return os.cpu_count() + 1


def pytest_itemcollected(item):
    if {"migrated", "blank"}.intersection(item.fixturenames):
        item.add_marker("database")
    if "blank" in item.fixturenames:
        item.add_marker("processes")
    if "gitea" in item.fixturenames:
        item.add_marker("forge")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped here: {report.longrepr}"
    return report


def pytest_collection_modifyitems(config, items):
    if connection.vendor != "postgresql":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("postgresql")])
        items[:] = [item for item in items if not item.get_closest_marker("postgresql")]


def pytest_collection_finish():
    """What is loaded by now stays, so no collection need walk it."""
    gc.freeze()


def pytest_sessionfinish():
    gc.freeze()  # pytest ends with several full collections


@pytest.fixture(autouse=True)
def english():
    """The test client leaves its request's language active on the test's thread."""
    translation.deactivate()


@pytest.fixture(scope="session")
def migrated(django_test_environment, django_db_blocker):
    with django_db_blocker.unblock():
        made = setup_databases(verbosity=0, interactive=False, serialized_aliases=[])
        yield
        if connection.vendor == "postgresql":  # A thread that a test left waiting may still hold a connection.
            with connection.cursor() as cursor:
                cursor.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                    " WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )
        teardown_databases(made, verbosity=0)


@pytest.fixture(scope="session")
def empty_database(migrated):
    return partial(tables.empty, tables.count_triggers())


@pytest.fixture
def database(empty_database):
    """Tests commit for real, since workers are other threads and most effects follow a commit."""
    yield
    empty_database()
    cache.clear()
    app.control.purge()


@pytest.fixture(scope="session")
def first_team(empty_database):
    """Made once through the actions, with its rows. Each test gets a copy."""
    made = make_team(), tables.dump()
    empty_database()
    return made


@pytest.fixture
def team(database, first_team, tmp_path):
    original, rows = first_team
    tables.load(rows)
    team = replace(deepcopy(original), root=tmp_path / "root")
    team.root.mkdir(exist_ok=True)
    set_roots(team.organisation, [team.root], actor=TERMINAL)
    return team


@pytest.fixture
def board(team):
    return create_board(team.organisation, "Board", actor=team.admin.actor)


@pytest.fixture
def model(settings, monkeypatch):
    """The server's `openai` provider, and its session model."""
    monkeypatch.setattr("cybernetics.llm.providers.retries.FIRST_DELAY_SECONDS", 0.01)
    with ScriptedModel() as scripted:
        settings.SERVER_PROVIDERS = {"openai": {"api_key": scripted.KEY, "base_url": scripted.url}}
        settings.DEFAULT_MODEL = "openai/scripted"
        yield scripted


@pytest.fixture(autouse=True)
def no_map(request):
    """The team's goals get no map and no exam, which take many runs, unless a test sets `proofSeconds` or `examine`."""
    if {"team", "model"} <= set(request.fixturenames):
        config = Config.objects.filter(pk=request.getfixturevalue("team").organisation.pk)
        config.update(values={"proofSeconds": 0, "examine": False})


@pytest.fixture
def member(team, board, model):
    return Driver(team.member, board)


@pytest.fixture
def desk(team, board, model):
    return Desk(team, board)


@pytest.fixture
def configure(team):
    return lambda **values: ok(team.admin.api.patch("/orgs/team/config", values))


@pytest.fixture
def work(database):
    return work_until_quiet


@pytest.fixture(scope="session")
def blank(tmp_path_factory):
    """An installation that is migrated and holds nothing."""
    with ScriptedModel() as model, Installation(tmp_path_factory.mktemp("blank"), model) as made:
        made.command("audit", "verify")
        yield made


@pytest.fixture
def installation(tmp_path, blank):
    with ScriptedModel() as model, Installation(tmp_path / "installation", model, like=blank) as made:
        yield made


@pytest.fixture(scope="session")
def gitea():
    with Gitea() as started:
        yield started


@pytest.fixture
def repository(gitea, monkeypatch):
    """A new private one on a real Gitea, which the server is allowed to reach."""
    monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", gitea.host)
    return gitea.repository()
