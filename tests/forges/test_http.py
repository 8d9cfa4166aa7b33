import hmac
import socket
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from relay.forges import http
from relay.forges.address import Address, probe
from relay.forges.base import is_signed
from relay.forges.errors import ForgeDown, ForgeError, Missing, Moved, NotPermitted, RateLimited, Rejected, TokenRefused
from tests.forges.scripted import Reply, Server

TOKEN = "the-secret-token"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http, "_answers", {})
    monkeypatch.setattr(http, "_limited_until", {})
    with Server() as started:
        monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", started.host)
        yield started


@pytest.fixture
def api(server):
    with closing(http.Api(server.origin, TOKEN)) as opened:
        yield opened


def test_each_failure_is_an_error_to_act_on_without_the_token(server, api, monkeypatch):
    monkeypatch.setattr(http, "ANSWER_BYTES", 1000)
    echo = {"message": f"Not with {TOKEN}\0"}
    for reply, kind, words in [
        (Reply(401, echo), TokenRefused, "give a new one"),
        (Reply(403, echo, {"x-accepted-github-permissions": "issues=write"}), NotPermitted, "issues=write"),
        (Reply(404, echo), Missing, "Check the address"),
        (Reply(301, b"", {"location": f"{server.origin}/elsewhere"}), Moved, "has moved"),
        (Reply(409, echo), Rejected, "Not with …"),
        (Reply(422, ["odd"]), Rejected, "HTTP 422"),
        (Reply(502, b"<html>"), ForgeDown, "HTTP 502"),
        (Reply(200, b"<html>"), ForgeDown, "not JSON"),
        (Reply(200, b"{", {"content-length": 9}), ForgeDown, "could not be reached"),
        (Reply(200, "x" * 1000), ForgeDown, "too long"),
    ]:
        server.script = [reply]
        with pytest.raises(kind, match=words) as raised:
            api.get("/user")
        assert TOKEN not in str(raised.value)
        assert "\0" not in str(raised.value)
        assert raised.value.passing == (kind is ForgeDown)
    assert {request.path for request in server.requests} == {"/user"}
    with pytest.raises(TokenRefused, match="Paste it again"):
        http.Api(server.origin, "two\nlines")


def test_a_private_address_is_reached_only_if_it_is_listed(server, monkeypatch):
    monkeypatch.delenv("CYBERNETICS_PRIVATE_HOSTS")
    with pytest.raises(ForgeError, match="CYBERNETICS_PRIVATE_HOSTS"):
        probe(Address.parse(f"{server.origin}/owner/name"))
    assert server.requests == []


def test_the_machines_proxy_is_used_but_not_for_a_private_address(server, monkeypatch):
    def resolve(host, *arguments, real=socket.getaddrinfo, **options):
        if host != "127.0.0.1":
            raise socket.gaierror
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.delenv("CYBERNETICS_PRIVATE_HOSTS")
    monkeypatch.setenv("http_proxy", server.host)
    monkeypatch.setenv("no_proxy", "direct.test")
    server.script = [Reply(200, "proxied")]
    with closing(http.Api("http://forge.test")) as api:
        assert api.get("/user") == "proxied"
    for url, words in [(server.origin, "private address"), ("http://direct.test", "could not be resolved")]:
        with closing(http.Api(url)) as api, pytest.raises(ForgeError, match=words):
            api.get("/user")
    assert [request.headers["host"] for request in server.requests] == ["forge.test"]


def test_a_rate_limit_is_waited_out_without_asking(server):
    now = datetime.now(UTC)
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(now.timestamp()) + 600}
    for reply, seconds in [
        (Reply(403, {}, spent), 600),
        (Reply(429, {}, {"retry-after": 300}), 300),
        (Reply(429, {}, {"retry-after": "9" * 400}), http.LONGEST_WAIT),
        (Reply(403, {"message": "You have exceeded a secondary rate limit."}), http.USUAL_WAIT),
    ]:
        server.script, server.requests = [reply], []
        for _ in range(2):
            with closing(http.Api(server.origin, f"token-{seconds}")) as api, pytest.raises(RateLimited) as raised:
                api.get("/user")
            assert abs(raised.value.until - now - timedelta(seconds=seconds)) < timedelta(seconds=50)
        assert len(server.requests) == 1

    http._limited_until.update(dict.fromkeys(http._limited_until, now))
    server.script = [Reply(200, "again")]
    with closing(http.Api(server.origin, "token-600")) as api:
        assert api.get("/user") == "again"


def test_what_has_not_changed_is_not_sent_again(server, api, monkeypatch):
    monkeypatch.setattr(http, "CACHE_BYTES", 10_000)
    server.respond = lambda request: Reply(200, {"text": "a\0"})
    with closing(http.Api(server.origin, "another")) as other:
        for client, path in [(api, "/a"), (api, "/a"), (other, "/a"), (api, "/b"), (api, "/b"), (api, "/a")]:
            assert client.get(path) == {"text": "a\ufffd"}
    assert [request.status for request in server.requests] == [200, 304, 200, 200, 304, 200]


def test_pages_are_followed_on_the_same_host_up_to_a_limit(server, api, monkeypatch):
    monkeypatch.setattr(http, "MOST_PAGES", 3)
    with Server() as other:
        more = Reply(200, [1, 2], {"link": f'<{other.origin}/other?page=2>; rel="next"'})
        server.script = [Reply(200, [1, 2]), more, Reply(200, [3]), more, more, more]
        assert list(api.each("/list", {"per_page": "2"})) == [1, 2]
        assert list(api.each("/list", {"per_page": "2"})) == [1, 2, 3]  # though the first page is the same
        assert (server.requests[2].path, server.requests[2].query) == ("/list", {"page": "2"})
        with pytest.raises(ForgeError, match="3 pages"):
            list(api.each("/long", {}))
    assert other.requests == []


def test_a_probe_finds_a_forge_under_a_sub_path_and_leaves_plain_git_alone(server):
    pasted = Address.parse(f"{server.origin}/code/team/name")
    assert probe(pasted) == pasted
    for path, reply, kind in [
        ("/code/api/v1/version", Reply(403, {"message": "Only signed in user is allowed to call APIs."}), "gitea"),
        ("/code/api/v4/version", Reply(401, {"message": "401 Unauthorized"}), "gitlab"),
    ]:
        server.respond = lambda request, path=path, reply=reply: reply if request.path == path else Reply(401)
        api_url = server.origin + path.removesuffix("/version")
        assert probe(pasted) == Address(f"{pasted.url}.git", "team/name", "", kind, api_url)


def test_a_webhook_needs_the_secret():
    signed = {"X-Hub-Signature-256": "sha256=" + hmac.new(b"secret", b"body", "sha256").hexdigest()}
    assert is_signed(signed, b"body", "secret")
    assert is_signed({"X-Gitlab-Token": "secret"}, b"body", "secret")
    assert not is_signed(signed, b"other", "secret")
    assert not is_signed({"X-Gitlab-Token": "sécret"}, b"body", "secret")
    assert not is_signed({}, b"body", "")
