import base64
import hashlib
import os
import socket
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cybernetics.network import is_listed_private
from gate.sandbox.hosts import allows, covers, valid_host
from gate.sandbox.proxy import MAX_REFUSED, NOT_LISTED, PRIVATE, Proxy, may_reach

LARGE = bytes(range(256)) * 20_000


class Handler(BaseHTTPRequestHandler):
    """An origin server, and an upstream proxy that answers for every host itself."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.reply(LARGE if self.path == "/large" else b"hello")

    def do_POST(self):
        self.reply(hashlib.sha256(self.rfile.read(int(self.headers["Content-Length"]))).hexdigest().encode())

    def do_CONNECT(self):
        self.reply(b"", 200 if "Proxy-Authorization" in self.headers else 407)

    def reply(self, body, status=200):
        self.server.seen.append((self.requestline, self.headers))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def stack(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", "")
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(stack):
    def start(listed=True):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        if listed:
            os.environ["CYBERNETICS_PRIVATE_HOSTS"] += f", {server.host}"
        return server

    return start


@pytest.fixture
def through(stack):
    def through(*hosts, public=False):
        proxy = stack.enter_context(Proxy(hosts, public))
        listener = socket.create_server(("127.0.0.1", 0))
        proxy.address = listener.getsockname()
        proxy.serve(listener)
        return proxy

    return through


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS: a name has the answers that a test gives it, one for each look-up."""
    answers, real = {}, socket.getaddrinfo

    def resolve(host, *args, **kwargs):
        if host != "127.0.0.1" and not answers.get(host):
            raise socket.gaierror
        return real(answers[host].pop(0) if host in answers else host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return answers


def curl(proxy, *arguments, data=None):
    command = ["curl", "-sm20", "--noproxy", "", "-x", f"http://127.0.0.1:{proxy.address[1]}", *arguments]
    return subprocess.run(command, capture_output=True, input=data).stdout


def send(proxy, text):
    with socket.create_connection(proxy.address, timeout=20) as connection:
        connection.sendall(text.encode())
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read().decode()


@pytest.mark.parametrize(
    ("text", "host"),
    [
        (" Example.COM. ", "example.com"),
        ("*.example.com.:08443", "*.example.com:8443"),
        ("straße.example", "xn--strae-oqa.example"),
        ("my_service", "my_service"),
        ("127.0.0.1:80", "127.0.0.1:80"),
        ("0:0::1", "[::1]"),
        ("[::1]:81", "[::1]:81"),
    ],
)
def test_a_host_has_one_spelling(text, host):
    assert valid_host(text) == valid_host(host) == host


@pytest.mark.parametrize(
    ("mend", "texts"),
    [
        ("only its name", ["https://example.com", "example.com/simple", "me:pw@example.com"]),
        ("only for subdomains", ["*", "*example.com", "a.*.com", "*.*", "*:443"]),
        ("1 to 65535", ["a:0", "a:65536", "a:", "a:http", "a:*"]),
        ("Give one name", ["", "*.", "a b", "a,b", "a..b", "a\0", "a\nb", "127.1", "0x7f000001", "*.1.2.3.4"]),
        ("Give one name", ["a" * 64, "a." * 127 + "a", "[a]", "fe80::1%eth0", "\ud800", "a:1:2"]),
    ],
)
def test_what_is_no_host_is_refused_with_the_mend(mend, texts):
    for text in texts:
        with pytest.raises(ValueError, match=mend):
            valid_host(text)


def test_a_list_allows_its_names_ports_and_subdomains_only():
    hosts = ["a.test", "*.b.test", "c.test:81", "[::1]:82"]
    for host, port in [("A.test.", 80), ("a.test", 443), ("x.y.b.test", 443), ("c.test", 81), ("::1", 82)]:
        assert allows(hosts, host, port)
    for host in ["x.a.test", "b.test", "xb.test", "x.b.test.other", "*.b.test", "x/.b.test", "c.test", ""]:
        assert not allows(hosts, host, 443)
    assert not allows(hosts, "a.test", 81)
    assert all(covers(hosts, entry) for entry in [*hosts, "a.test:443", "*.x.b.test"])
    assert not any(covers(hosts, entry) for entry in ["*.a.test", "*.test", "c.test", "x.b.test:81"])
    assert not covers(["a.test:443"], "a.test")


def test_the_address_rule(stack):
    closed = "127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 0.0.0.0 100.64.0.1 224.0.0.1 255.255.255.255"
    closed += " 198.18.0.1 :: ::1 fe80::1 fc00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert [address for address in closed.split() if may_reach("a.test", address, 443)] == []
    assert may_reach("a.test", "93.184.216.34", 443)
    assert may_reach("a.test", "198.51.100.7", 443)
    assert not may_reach("198.51.100.7", "198.51.100.7", 443)


def test_the_operator_opens_names_and_addresses(monkeypatch):
    monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", "Git.test., 10.0.0.1:81,,[0::1]:82,fc00::1")
    assert all(is_listed_private(*place) for place in [("git.test", 22), ("::1", 82), ("fc00::1", 5)])
    assert not any(is_listed_private(*place) for place in [("10.0.0.1", 80), ("::1", 80), ("", 80), ("a.git.test", 80)])
    assert may_reach("git.test", "10.0.0.2", 443)
    assert may_reach("a.test", "10.0.0.1", 81)


@pytest.mark.parametrize("way", ["--no-proxytunnel", "--proxytunnel"])
def test_a_listed_host_is_reached_both_ways(start, through, way):
    server = start()
    proxy = through(server.host)
    assert curl(proxy, way, f"http://{server.host}/large") == LARGE
    digest = curl(proxy, way, "--data-binary", "@-", f"http://{server.host}/", data=LARGE)
    assert digest.decode() == hashlib.sha256(LARGE).hexdigest()
    assert proxy.take_refused() == {}


def test_refusals_say_why_and_are_kept_once(start, through):
    unlisted, private = start(), start(listed=False)
    proxy = through(private.host)
    assert NOT_LISTED.encode() in curl(proxy, "--data-binary", "@-", f"http://{unlisted.host}/", data=LARGE)
    assert curl(proxy, "-pw", "%{http_connect}", f"http://{unlisted.host}/") == b"403"
    assert b"CYBERNETICS_PRIVATE_HOSTS" in curl(proxy, f"http://{private.host}/")
    assert list(proxy.take_refused().items()) == [(unlisted.host, NOT_LISTED), (private.host, PRIVATE)]
    assert list(proxy.take_refused()) == unlisted.seen == private.seen == []


def test_every_public_host_is_not_this_machine(start, through):
    opened, private = start(), start(listed=False)
    proxy = through(public=True)
    assert curl(proxy, f"http://{opened.host}/") == b"hello"
    for name in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]"):
        assert PRIVATE in send(proxy, f"CONNECT {name}:{private.server_port} HTTP/1.1\r\n\r\n")
    assert private.seen == []


def test_a_name_is_resolved_once_and_only_if_listed(start, through, names):
    port = start().server_port
    names |= {"a.test": ["127.0.0.1"], "b.test": ["127.0.0.1"]}
    proxy = through(f"a.test:{port}")
    assert curl(proxy, f"http://a.test:{port}/") == b"hello"
    assert b"could not be resolved" in curl(proxy, f"http://a.test:{port}/")
    for name in ["b", *range(MAX_REFUSED)]:
        assert "403" in send(proxy, f"CONNECT {name}.test:443 HTTP/1.0\r\n\r\n")
    assert names == {"a.test": [], "b.test": ["127.0.0.1"]}
    refused = proxy.take_refused()
    assert (len(refused), next(iter(refused))) == (MAX_REFUSED, "b.test")


def test_a_connection_carries_one_request_whose_host_is_the_urls(start, through):
    listed, other = start(), start()
    proxy = through(listed.host)
    requests = [f"GET http://{server.host}/?a=1 HTTP/1.1\r\nHost: {other.host}\r\n\r\n" for server in (listed, other)]
    assert send(proxy, "".join(requests)).endswith("Connection: close\r\n\r\nhello")
    assert [(line, headers["Host"]) for line, headers in listed.seen] == [("GET /?a=1 HTTP/1.1", listed.host)]
    assert curl(proxy, *(f"http://{s.host}/" for s in (listed, listed, other))).startswith(b"hellohello127")
    assert other.seen == []


def test_bad_requests_are_answered(start, through):
    host = start().host
    proxy = through(host, "*.a.test")
    for line in ["GET / HTTP/1.1", "nonsense", "CONNECT x.a.test HTTP/1.1", "CONNECT *.a.test:443 HTTP/1.1"]:
        assert send(proxy, f"{line}\r\n\r\n").startswith("HTTP/1.1 400")
    assert send(proxy, f"GET http://{host}/ HTTP/1.1\r\nno colon\r\n\r\n").startswith("HTTP/1.1 400")
    assert "65,536 bytes" in send(proxy, f"GET http://{host}/ HTTP/1.1\r\nA: {'a' * 70_000}\r\n\r\n")


def test_the_machines_proxy_is_used_with_its_credentials(start, through, names, monkeypatch):
    upstream, direct, private = start(listed=False), start(), start(listed=False)
    monkeypatch.setenv("HTTP_PROXY", f"http://me:p%40ss@{upstream.host}")
    monkeypatch.setenv("https_proxy", f"me:p%40ss@{upstream.host}")
    proxy = through("a.test", direct.host, private.host)
    assert curl(proxy, "http://a.test/x") == curl(proxy, "-p", "http://a.test/y") == b"hello"
    assert PRIVATE.encode() in curl(proxy, f"http://{private.host}/")
    assert b"not passed on" in curl(proxy, "-XTRACE", "http://a.test/")
    secret = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert [(line, headers["Proxy-Authorization"]) for line, headers in upstream.seen] == [
        ("GET http://a.test/x HTTP/1.1", secret),
        ("CONNECT a.test:80 HTTP/1.1", secret),
        ("GET /y HTTP/1.1", None),
    ]
    monkeypatch.setenv("NO_PROXY", "b.test, 127.0.0.0/8")
    assert curl(proxy, f"http://{direct.host}/") == b"hello"
    assert [headers["Proxy-Authorization"] for _, headers in direct.seen] == [None]
    monkeypatch.setenv("https_proxy", upstream.host)
    assert "own proxy answered 407" in send(proxy, "CONNECT a.test:443 HTTP/1.1\r\n\r\n")


def test_leaving_closes_everything(start, stack, tmp_path, monkeypatch):
    server, listener, client = (
        start(),
        socket.socket(socket.AF_UNIX),
        stack.enter_context(socket.socket(socket.AF_UNIX)),
    )
    monkeypatch.chdir(tmp_path)
    listener.bind("proxy")
    listener.listen()
    with Proxy([server.host]) as proxy:
        proxy.serve(listener)
        client.settimeout(20)
        client.connect("proxy")
        client.sendall(f"CONNECT {server.host} HTTP/1.1\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 200")
    assert (client.recv(100), listener.fileno()) == (b"", -1)


def test_connections_over_the_limit_wait_for_idle_ones_to_be_closed(start, through, monkeypatch):
    monkeypatch.setattr("gate.sandbox.proxy.MAX_CONNECTIONS", 1)
    monkeypatch.setattr("gate.sandbox.proxy.IDLE_SECONDS", 0.3)
    proxy = through()
    with socket.create_connection(proxy.address) as idle:
        assert "403" in send(proxy, "CONNECT a.test:443 HTTP/1.1\r\n\r\n")
        assert idle.recv(1, socket.MSG_DONTWAIT) == b""
