"""A real data directory with real `cybernetics` processes, on the set-up that the suite runs on."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import psycopg
import redis

from tests.support.forking import Forked

COMMAND = [sys.executable, str(Path(__file__).parents[2] / "manage.py")]


def eventually(look, seconds=60):
    """What `look` gives, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found


class Installation:
    """With `like`, it starts from a copy of that installation's database, which saves the seconds of migrating.

    Under pytest its processes are forked. Set `forks` to False where the interpreter's own start or end matters.
    """

    def __init__(self, folder, model, like=None, embedded=False):
        self.folder, self.home, self.model, self._like = folder, folder / "home", model, like
        self.program, self.url, self.processes = COMMAND, "", []
        self.forks = "PYTEST_VERSION" in os.environ
        self.variables = {
            "PATH": os.environ["PATH"],
            "CYBERNETICS_HOME": str(self.home),
            "CYBERNETICS_MODEL": "openai/scripted",
            "OPENAI_BASE_URL": model.url,
        }
        services = {} if embedded else os.environ
        self._server_url, self._broker_url = services.get("TEST_DATABASE_URL"), services.get("TEST_REDIS_URL")
        self._database = f"test_{secrets.token_hex(6)}"

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        if self._server_url:
            self._create_database()
        elif self._like:
            shutil.copytree(self._like.home, self.home)
        if url := self._broker_url:
            process = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
            self.variables["REDIS_URL"] = f"{url}/{2 * process + 1}"
            with redis.from_url(self.variables["REDIS_URL"]) as broker:
                broker.flushdb()
        return self

    def __exit__(self, *exception):
        self.kill()
        if self._server_url:
            self._administer(f"DROP DATABASE {self._database} WITH (FORCE)")

    def command(self, *arguments, check=True, cwd=None, input="", **variables):
        with tempfile.TemporaryDirectory() as scratch:
            given, printed, errors = streams = [Path(scratch, name) for name in ("stdin", "stdout", "stderr")]
            given.write_text(input)
            process = self._launch(arguments, variables, cwd, streams)
            try:
                status = process.wait(180)
            finally:
                process.kill()
            done = subprocess.CompletedProcess(arguments, status, printed.read_text(), errors.read_text())
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def start(self, *arguments, **variables):
        """The process has `log`, the path of all that it prints."""
        log = self.folder / f"{len(self.processes)}-{arguments[0]}.log"
        process = self._launch(arguments, variables, None, [Path(os.devnull), log, log])
        process.log = log
        self.processes.append(process)
        return process

    def serve(self, **variables):
        """Starts `serve`, and a worker if it needs one. A second start keeps the port."""
        process = self.start("serve", "--port", self.url.rpartition(":")[2] or 0, **variables)
        if "REDIS_URL" in self.variables:
            self.start("worker", **variables)
        eventually(lambda: "is serving on" in process.log.read_text() or process.poll() is not None)
        assert process.poll() is None, process.log.read_text()
        self.url = re.search(r"is serving on (\S+)\. ", process.log.read_text())[1]
        return process

    def kill(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def token(self, name, role="member", kind="person", organisation="team"):
        return self.command("adduser", name, "--org", organisation, "--role", role, "--token", kind).stdout.split()[-1]

    def api(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=120, trust_env=False)

    def _launch(self, arguments, variables, cwd, streams):
        arguments, variables = list(map(str, arguments)), self.variables | variables
        with streams[0].open() as given, streams[1].open("a") as printed, streams[2].open("a") as errors:
            if self.forks and self.program is COMMAND:
                return Forked(arguments, {name: str(value) for name, value in variables.items()}, cwd, streams)
            command = [*self.program, *arguments]
            return subprocess.Popen(command, env=variables, cwd=cwd, stdin=given, stdout=printed, stderr=errors)

    def _create_database(self):
        self.variables["DATABASE_URL"] = f"{self._server_url.rpartition('/')[0]}/{self._database}"
        if self._like:
            self._administer(f"CREATE DATABASE {self._database} TEMPLATE {self._like._database}")
        else:
            self._administer(f"CREATE DATABASE {self._database}")
            self.command("migrate")

    def _administer(self, statement):
        with psycopg.connect(self._server_url, autocommit=True) as connection:
            connection.execute(statement)
