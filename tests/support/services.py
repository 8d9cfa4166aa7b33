"""Private PostgreSQL and Redis servers, on free loopback ports.

`python -m tests.support.services COMMAND…` runs a command with TEST_DATABASE_URL and TEST_REDIS_URL set to a pair.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg
import redis

START_SECONDS = 60
# The same engine without its windows, at a third of the cost.
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    """Debian keeps PostgreSQL's server programs off the PATH."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: -float(folder.parent.name))
    if found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, versions)])):
        return found
    raise FileNotFoundError(f"{name} is not installed. On Debian: apt-get install postgresql redis-server")


class Service:
    """With `durable=False` it does not wait for the disk, which suits tests but not measurements."""

    STOP_SIGNAL = signal.SIGTERM

    def __init__(self, *, durable=True):
        self.durable, self.port, self.process, self.user = durable, free_port(), None, {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"cybernetics-{type(self).__name__.lower()}-"))
        self.log = self.folder / "log"
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.user
            )
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log.read_text()}")
            time.sleep(0.05)

    def stop(self):
        if self.process:
            self.process.send_signal(self.STOP_SIGNAL)
            self.process.wait()

    def restart(self, down_seconds=0):
        self.stop()
        time.sleep(down_seconds)
        self.start()


class Postgres(Service):
    STOP_SIGNAL = signal.SIGINT  # a fast shutdown, which does not wait for clients

    @property
    def url(self):
        return f"postgres://postgres@127.0.0.1:{self.port}/postgres"

    def prepare(self):
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        command = [program("initdb"), "data", "--username=postgres", "--auth=trust", "--no-sync"]
        command += ["--encoding=UTF8", "--locale=C"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.user)

    def command(self):
        options = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        if not self.durable:
            options |= {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}
        return [program("postgres"), "-D", "data", *(f"--{name}={value}" for name, value in options.items())]

    def answers(self):
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True

    def crash(self, down_seconds=0):
        """Ends without a checkpoint, so the next start has to replay the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        self.restart(down_seconds)


class Redis(Service):
    @property
    def url(self):
        """Without a database number."""
        return f"redis://127.0.0.1:{self.port}"

    def command(self):
        address = ["--bind", "127.0.0.1", "--port", str(self.port), "--databases", "256"]
        return [program("redis-server"), *address, "--save", "", "--appendonly", "yes" if self.durable else "no"]

    def answers(self):
        try:
            with redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def flush(self):
        with redis.from_url(self.url) as client:
            client.flushall()


def main(command):
    if not command:
        return __doc__
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Postgres(durable=False) as database, Redis(durable=False) as broker:
        variables = {"TEST_DATABASE_URL": database.url, "TEST_REDIS_URL": broker.url}
        return subprocess.run(command, env=os.environ | variables, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
