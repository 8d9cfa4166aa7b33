import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gate.sandbox import Backend
from tests.gate.sandbox.fixtures import make_host, put


@pytest.fixture(params=list(Backend))
def anywhere(request, tmp_path):
    return make_host(tmp_path, request.param)


@pytest.fixture(params=[Backend.BUBBLEWRAP, Backend.LANDLOCK])
def host(request, tmp_path):
    return make_host(tmp_path, request.param)


@pytest.fixture
def bubblewrap(tmp_path):
    return make_host(tmp_path, Backend.BUBBLEWRAP)


@pytest.fixture
def address(tmp_path, monkeypatch):
    """Of a web server on this machine, which the operator has opened."""
    handler = partial(SimpleHTTPRequestHandler, directory=put(tmp_path / "served/page", "served\n").parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", f"127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
