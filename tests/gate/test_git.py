import os
import shutil
import socket
import ssl
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cybernetics.errors import Invalid
from gate.git import running
from gate.git.remotes import PINS_ADDRESSES, Remote
from gate.snapshots import SnapshotError, Store
from tests.gate.snapshots.folders import Script, commit_all, git, write


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Puts a git of this version on the PATH."""

    def install(version):
        script = f'#!/bin/sh\n[ "$1" = version ] && echo "git version {version}" || exec {shutil.which("git")} "$@"'
        write(tmp_path, {"bin/git": Script(script)})
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
        running.version.cache_clear()

    yield install
    running.version.cache_clear()


@pytest.fixture
def port(tmp_path):
    """Of an HTTPS server on loopback, with a repository at /.git and a certificate for repository.test."""
    write(tmp_path, {"origin/README": "cloned"})
    commit_all(tmp_path / "origin")
    git(tmp_path / "origin", "update-server-info")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    command = f"openssl req -x509 {key} -out cert.pem -subj /CN=repository.test"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "origin")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def tested_address(monkeypatch):
    monkeypatch.setattr("cybernetics.network.public_addresses", lambda host, port: ["127.0.0.1"])


def test_a_failure_is_raised_with_its_cause(tmp_path):
    for finish in (running.run, lambda *arguments: list(running.stream(*arguments))):
        with pytest.raises(running.GitError, match="git log failed: fatal: not a git repository"):
            finish("log")


def test_a_git_that_is_too_old_is_refused_by_name(tmp_path, installed):
    store = Store(tmp_path / "store")
    write(tmp_path, {"one/a": "1", "two/a": "2"})
    installed("2.25.1")
    with pytest.raises(SnapshotError, match=r"need git 2\.34 or later, and this server has 2\.25"):
        store.diff(store.snapshot(tmp_path / "one"), store.snapshot(tmp_path / "two"))


def test_a_git_that_cannot_pin_an_address_clones_only_from_listed_hosts(installed, tested_address, monkeypatch):
    installed("2.34.1 (Apple Git-1)")
    with pytest.raises(Invalid, match=r"need git 2\.37 or later"):
        Remote.at("https://repository.test/a.git")
    monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", "repository.test")
    assert Remote.at("https://repository.test/a.git").settings["http.followRedirects"] == "false"


@pytest.mark.parametrize("host", ["bücher.test", "repository.test.", "%72epository.test", "a.test\\@b.test"])
def test_a_name_that_git_could_read_otherwise_is_refused(tested_address, host):
    with pytest.raises(Invalid, match="plain letters"):
        Remote.at(f"https://{host}/a.git")


def test_a_clone_goes_to_the_tested_address_and_trusts_what_the_machine_does(
    tmp_path, port, tested_address, monkeypatch
):
    if running.version() < PINS_ADDRESSES:
        pytest.skip("This git cannot pin an address.")
    remote = Remote.at(f"https://repository.test:{port}/.git")
    with pytest.raises(Invalid, match="certificate"):
        remote.clone(tmp_path / "clone")
    monkeypatch.delenv("GIT_SSL_CAINFO", raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    remote.clone(tmp_path / "clone")
    assert (tmp_path / "clone/README").read_text() == "cloned"


def test_git_goes_through_the_machines_proxy_but_not_to_a_private_address(tmp_path, monkeypatch):
    def unresolved(host, *_, **__):
        raise socket.gaierror

    class Proxy(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return super().translate_path(path.removeprefix("http://repository.test"))

    write(tmp_path, {"origin/README": "cloned"})
    commit_all(tmp_path / "origin")
    git(tmp_path / "origin", "update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Proxy, directory=tmp_path / "origin")) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "direct.test")
        with pytest.raises(Invalid, match="private address"):
            Remote.at(f"http://127.0.0.1:{proxy.server_port}/.git")
        monkeypatch.setattr(socket, "getaddrinfo", unresolved)
        with pytest.raises(Invalid, match="could not be resolved"):
            Remote.at("http://direct.test/.git")
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        Remote.at("http://repository.test/.git").clone(tmp_path / "clone")
        proxy.shutdown()
    assert (tmp_path / "clone/README").read_text() == "cloned"
