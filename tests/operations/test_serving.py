"""A real `serve` behind a real nginx, set up as the guide says."""

import json
import re
import shutil
import socket
import ssl
import subprocess
from types import SimpleNamespace

import httpx2
import pytest

from cybernetics import limits
from cybernetics.settings.variables import one_of, origin, whole_number
from tests.operations.guide import blocks
from tests.support.installation import Installation, eventually
from tests.support.scripts import ScriptedModel
from tests.support.services import free_port

HOST = "goals.example.com"
UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
    "Sec-WebSocket-Version": "13",
}


def start_nginx(folder, port, upstream):
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or pytest.skip("nginx is not installed.")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -out goals.pem -keyout goals.key"
    subprocess.run([*certify.split(), "-subj", f"/CN={HOST}"], cwd=folder, check=True, capture_output=True)
    (server,) = blocks("Behind a TLS proxy")
    server = server.replace("443", f"127.0.0.1:{port}").replace(":8000", f":{upstream}").replace("/etc/ssl/", "")
    spools = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {spools} {server} }}"
    )
    return subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])


@pytest.fixture(scope="module")
def site(tmp_path_factory, blank):
    folder, port, upstream = tmp_path_factory.mktemp("proxied"), free_port(), free_port()
    with ScriptedModel() as model, Installation(folder, model, like=blank) as installation:
        installation.variables |= {"CYBERNETICS_URL": f"https://{HOST}", "CYBERNETICS_LOG_FORMAT": "json"}
        with start_nginx(folder, port, upstream) as nginx:
            try:
                log = installation.start("serve", "--port", upstream).log
                link = eventually(lambda: re.search(r"once, with: (\S+)", log.read_text()))[1]
                yield SimpleNamespace(
                    installation=installation, folder=folder, port=port, upstream=upstream, log=log, link=link
                )
            finally:
                nginx.terminate()


@pytest.fixture
def client(site):
    """Reaches nginx on loopback, under the public name."""
    trust = ssl.create_default_context(cafile=site.folder / "goals.pem")
    trust.check_hostname = False
    address = f"https://127.0.0.1:{site.port}"
    with httpx2.Client(base_url=address, headers={"Host": HOST}, verify=trust, timeout=60, trust_env=False) as made:
        yield made


def submit(client, page, origin, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(page).text)[1]
    return client.post(page, data={"csrfmiddlewaretoken": token, **fields}, headers={"Origin": origin})


def test_the_deployment_check_is_clean(site):
    assert "no issues" in site.installation.command("check", "--deploy", "--fail-level", "WARNING").stdout


def test_a_person_signs_in_and_opens_a_socket(site, client):
    signed_in = client.get(site.link.removeprefix(f"https://{HOST}"))
    assert re.search("sessionid=[^,]*,[^,]*Secure", signed_in.headers["Set-Cookie"])
    assert signed_in.headers["Strict-Transport-Security"] == "max-age=31536000; includeSubDomains"
    assert client.get("/account/").status_code == 200
    for page, status in ((f"https://{HOST}", 101), ("https://other.example.com", 403), (f"http://{HOST}", 403)):
        with client.stream("GET", "/ws/", headers=UPGRADE | {"Origin": page}) as reply:
            assert reply.status_code == status, page


def test_forms_come_from_our_origin_and_the_log_has_the_address_that_the_proxy_saw(site, client):
    wrong = {"login": "member", "password": "wrong"}
    client.headers["X-Forwarded-For"] = "192.0.2.1"
    assert submit(client, "/accounts/login/", "https://other.example.com", **wrong).status_code == 403
    assert submit(client, "/accounts/login/", f"https://{HOST}", **wrong).status_code == 200
    entries = [json.loads(line) for line in site.log.read_text().splitlines() if line.startswith("{")]
    assert "A sign-in from 127.0.0.1 failed." in [entry["message"] for entry in entries]


def test_plain_http_is_redirected_but_for_the_probes(site):
    with httpx2.Client(base_url=f"http://127.0.0.1:{site.upstream}", trust_env=False, timeout=60) as direct:
        assert direct.get("/inbox/").headers["Location"] == f"https://{HOST}/inbox/"
        assert [direct.get(probe).json()["status"] for probe in ("/healthz", "/readyz")] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [("DELETE", "/api/v1/boards", HOST, 405), ("GET", "/api/v2", HOST, 404), ("GET", "/api/v1/boards", "other", 400)],
)
def test_djangos_own_errors_are_json_under_the_api(client, method, path, host, status):
    reply = client.request(method, path, headers={"Host": host})
    assert (reply.status_code, list(reply.json())) == (status, ["detail"])


@pytest.mark.parametrize(
    ("headers", "sent"),
    [
        ("Content-Length: 5000000\r\nExpect: 100-continue", b""),
        (f"Content-Length: {2 * limits.UPLOAD_BYTES}\r\nContent-Type: multipart/form-data; boundary=x", b""),
        ("Transfer-Encoding: chunked", b"ffffff\r\n" + bytes(5_000_000)),
    ],
    ids=["declared", "upload", "chunked"],
)
def test_a_body_over_the_limit_is_refused_before_it_has_arrived(site, headers, sent):
    with socket.create_connection(("127.0.0.1", site.upstream), timeout=60) as connection:
        connection.sendall(f"POST /api/v1/boards HTTP/1.1\r\nHost: {HOST}\r\n{headers}\r\n\r\n".encode() + sent)
        assert connection.recv(1000).startswith(b"HTTP/1.1 413 ")


def test_a_client_that_sends_it_all_reads_the_refusal_and_an_upload_may_be_larger(client):
    refused = client.post("/api/v1/boards", content=bytes(6_000_000))
    assert (refused.status_code, "4,194,304 bytes" in refused.json()["detail"]) == (413, True)
    assert client.post("/api/v1/boards/any/files", files={"files": bytes(6_000_000)}).status_code == 401


@pytest.mark.parametrize(
    ("given", "read"),
    [(" HTTPS://Goals.Example.com:443/ ", f"https://{HOST}"), ("http://[::1]:8000", "http://[::1]:8000"), ("", "")],
)
def test_the_address_is_read_as_a_browser_writes_it(given, read):
    assert origin(given) == read


@pytest.mark.parametrize(
    "read",
    [
        lambda: origin(HOST),
        lambda: origin(f"https://{HOST}/goals"),
        lambda: whole_number("CYBERNETICS_API_RATE", 1),
        lambda: one_of("CYBERNETICS_API_RATE", "text"),
    ],
)
def test_a_wrong_variable_is_named(read, monkeypatch):
    monkeypatch.setenv("CYBERNETICS_API_RATE", "-1")
    with pytest.raises(SystemExit, match=r"CYBERNETICS_\w+ must be"):
        read()
