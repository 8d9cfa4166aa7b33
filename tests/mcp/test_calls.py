import gzip
import json
import os
import shlex
import sys

import anyio
import pytest
from mcp import MCPError, types
from starlette.responses import RedirectResponse, Response

from cybernetics.errors import Conflict, Interrupted
from gate.mcp import client
from gate.sandbox import Access
from gate.tools import ToolError
from tests.gate.sandbox.fixtures import eventually, is_locked
from tests.mcp.servers import OwnServer, reference_command, reference_over_http, text

pytestmark = [pytest.mark.once, pytest.mark.processes]

KEY = "key-for-the-wiki-0123"
SLOW_PROGRAM = """
import fcntl, pathlib, time
from mcp.server import MCPServer
server = MCPServer("slow")

@server.tool()
def wait() -> str:
    with open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        pathlib.Path("waiting").touch()
        time.sleep(600)

server.run()
"""


def answering(result):
    async def respond():
        return result

    return respond


def test_the_reference_server_works_over_http(connect, use):
    with reference_over_http() as url:
        server = connect("everything", url=url)
        assert use("everything__get-sum", a=2, b=3) == "The sum of 2 and 3 is 5."
        assert use("everything__echo", message="你好") == "Echo: 你好"
        assert "[Left out: image/png]" in use("everything__get-tiny-image")
        assert "[Link to " in use("everything__get-resource-links", count=1)
        assert "plaintext resource" in use("everything__get-resource-reference", resourceType="Text")
        with pytest.raises(ToolError, match="expected number"):
            use("everything__get-sum", a="two", b=3)
    assert server.tools.get(name="everything__echo").schema["required"] == ["message"]


def test_a_command_gets_its_key_and_none_of_our_environment(connect, use, monkeypatch):
    for name in ("OPENAI_API_KEY", "DATABASE_URL", "USER", "LOGNAME", "SHELL", "TERM"):
        monkeypatch.setenv(name, "inherited")
    monkeypatch.setenv("PATH", f"/inherited:{os.environ['PATH']}")
    server = connect("everything", command=reference_command(), key=KEY, key_name="WIKI_KEY")
    variables = {name: value for name, value in json.loads(use("everything__get-env")).items() if value}
    assert variables.keys() == {"HOME", "PATH", "LANG", "WIKI_KEY"}
    assert (variables["HOME"], variables["WIKI_KEY"]) == (str(server.folder), "[masked]")
    assert "inherited" not in variables["PATH"]


@pytest.mark.parametrize(
    ("key_name", "header", "value"), [("", "authorization", f"Bearer {KEY}"), ("X-Api-Key", "x-api-key", KEY)]
)
def test_the_key_goes_in_a_header(connect, own, use, key_name, header, value):
    connect(url=own.url, key=KEY, key_name=key_name)
    assert use("wiki__search", words="tax", page=None) == "Done."
    assert own.calls == [("search", {"words": "tax", "page": None})]
    assert {headers[header] for headers in own.headers} == {value}


def test_long_output_is_cut_and_the_rest_is_saved_without_secrets(connect, own, use, site):
    connect(url=own.url, key=KEY)
    own.respond = answering(text(f"start\0{KEY * 100_000}end"))
    result = use("wiki__search")
    [saved] = site.outputs.iterdir()
    assert len(result) < 21_000
    assert str(saved) in result
    assert saved.read_text() == f"start\ufffd{'[masked]' * 100_000}end"


def test_structured_content_stands_in_for_missing_text(wiki, own, use):
    own.respond = answering(types.CallToolResult(content=[], structured_content={"pages": 3}))
    assert use("wiki__search") == '{"pages": 3}'


@pytest.mark.parametrize("code", [types.INVALID_PARAMS, types.INTERNAL_ERROR])
def test_a_refused_call_is_not_an_outage(wiki, own, use, events, code):
    async def refuse():
        raise MCPError(code, "No such page.")

    own.respond = refuse
    with pytest.raises(ToolError, match=r"^No such page\.$"):
        use("wiki__search")
    assert events("mcp_server.down") == []


def test_a_slow_call_ends_at_its_limit(connect, own, use):
    connect(url=own.url, timeout_seconds=1)
    own.respond = anyio.sleep_forever
    with pytest.raises(ToolError, match=r"within 1 seconds.*may still have had its effect"):
        use("wiki__search")


def test_an_outage_is_one_event_and_so_is_its_end(wiki, own, use, events):
    own.instead = Response(status_code=503)
    for _ in range(2):
        with pytest.raises(ToolError, match=r"wiki is down: .*HTTP 503.*\nThe call was not made"):
            use("wiki__search")
    wiki.refresh_from_db()
    assert "HTTP 503" in wiki.problem
    own.instead = None
    assert use("wiki__search") == "Done."
    wiki.refresh_from_db()
    assert (wiki.problem, len(events("mcp_server.down")), len(events("mcp_server.recovered"))) == ("", 1, 1)


def test_an_answer_over_the_limit_is_not_read(wiki, own, use, monkeypatch):
    monkeypatch.setattr(client, "RESPONSE_BYTES", 10_000)
    own.respond = answering(text("x" * 20_000))
    with pytest.raises(ToolError, match=r"over the limit of 10,000 bytes.*\nThe call's outcome is unknown"):
        use("wiki__search")


def test_a_compressed_answer_is_not_unpacked(wiki, own, use):
    own.instead = Response(gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}, media_type="application/json")
    with pytest.raises(ToolError, match="compressed"):
        use("wiki__search")


def test_the_key_follows_no_redirect_to_another_site(connect, own, use):
    connect(url=own.url, key=KEY)
    other = OwnServer()
    own.instead = RedirectResponse(other.url)
    with pytest.raises(ToolError, match="is down"):
        use("wiki__search")
    other.stop()
    assert other.headers == []


def test_an_address_that_turns_private_is_no_longer_reached(connect, own, use, loopback_is_public, monkeypatch):
    connect(url=own.url, allow_private=False)
    assert use("wiki__search") == "Done."
    monkeypatch.setattr("cybernetics.network.is_public", lambda address: False)
    own.headers.clear()
    with pytest.raises(ToolError, match="private address"):
        use("wiki__search")
    assert own.headers == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-program", "no-such-program was not found"),
        ("""sh -c 'echo "bad key $WIKI_KEY" >&2; exit 1'""", r"bad key \[masked\]"),
    ],
)
def test_a_command_that_fails_says_why(connect, command, cause):
    with pytest.raises(Conflict, match=cause):
        connect(command=command, key=KEY, key_name="WIKI_KEY")


def test_stopping_a_call_ends_its_process(connect, use, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_PROGRAM)
    server = connect("slow", command=shlex.join([sys.executable, str(tmp_path / "slow.py")]))
    with pytest.raises(Interrupted):
        use("slow__wait", alive=lambda: not (server.folder / "waiting").exists())
    eventually(lambda: not is_locked(server.folder / "lock"))


def test_a_grant_covers_its_own_tool_and_nothing_else():
    grant = Access.from_json((Access(tools=("wiki__search",)) | Access(network=True)).to_json())
    assert grant.covers(Access(tools=("wiki__search",)))
    assert not grant.covers(Access(tools=("wiki__search_and_replace",)))
    assert not Access(network=True, unsandboxed=True).covers(grant)
    assert grant.describe() == "use the network, use the tool wiki__search"
