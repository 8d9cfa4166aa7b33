"""Processes that share a Redis share their count of failed sign-ins."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

GUESS = """
from django.test import Client
from cybernetics import home

home.migrate()
for _ in range(3):
    page = Client(HTTP_HOST="localhost").post("/accounts/login/", {"login": "member", "password": "wrong"})
    print("limited" if "Too many failed" in page.text else "wrong")
"""


@pytest.fixture
def redis_url(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        assert any("Ready to accept" in line for line in server.stdout)
        yield f"redis://127.0.0.1:{port}"
        server.terminate()


def test_guesses_are_counted_across_processes(redis_url, tmp_path):
    environment = {"PATH": os.environ["PATH"], "CYBERNETICS_HOME": str(tmp_path / "home"), "REDIS_URL": redis_url}
    command = [sys.executable, "-c", "from cybernetics.cli import main; main()", "shell", "-v0", "-c", GUESS]

    first, second = (subprocess.check_output(command, env=environment, text=True).split() for _ in range(2))

    assert (first, second) == (["wrong"] * 3, ["wrong", "wrong", "limited"])
