"""An operator's slips get one line that names the cause."""

import shutil

import pytest
from django.core.management import CommandError, call_command

from cybernetics.settings.variables import database
from tests.support.services import free_port

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    "url",
    ["127.0.0.1:5432/goals", "postgres://user:hunter#2/x@127.0.0.1/goals", "mysql://user:hunter2@127.0.0.1/goals"],
)
def test_a_malformed_database_url_is_refused_without_its_password(url):
    with pytest.raises(SystemExit, match="DATABASE_URL must look like") as refusal:
        database(url)
    assert (refusal.value.__context__, "hunter" in str(refusal.value)) == (None, False)


@pytest.mark.parametrize(("command", "status"), [("doctor", 1), ("audit verify", 2)])
def test_a_database_that_is_not_there(installation, command, status):
    url = f"postgres://user@127.0.0.1:{free_port()}/goals"
    done = installation.command(*command.split(), check=False, DATABASE_URL=url)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert "Connection refused. Check DATABASE_URL" in done.stdout + done.stderr


def test_a_wrong_variable_exits_as_a_wrong_call_does(installation):
    done = installation.command("run", "Do it", check=False, CYBERNETICS_API_RATE="many")
    assert (done.returncode, done.stderr) == (2, "CYBERNETICS_API_RATE must be a whole number, not “many”.\n")


def test_a_worker_on_another_data_directory(board):
    shutil.rmtree(board.workspace)
    with pytest.raises(CommandError, match="Set CYBERNETICS_HOME"):
        call_command("worker")
