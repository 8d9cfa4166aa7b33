import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from mcp import types
from starlette.responses import Response

from cybernetics.errors import Conflict
from gate.catalogue import tools_for_round, tools_of
from gate.mcp import client, policies
from gate.mcp.policies import refresh_tools
from gate.mcp.servers import change_server
from gate.sandbox import Access
from gate.tools import BUILTIN_TOOLS, ToolError
from tests.mcp.servers import listed


def offered(team, *, read_only=False):
    return tools_for_round(team.organisation.pk, read_only=read_only).keys() - BUILTIN_TOOLS.keys()


def test_only_an_admins_mark_makes_a_tool_read_only(team, connect, own, decide):
    own.tools.append(listed("erase", annotations=types.ToolAnnotations(read_only_hint=True)))
    wiki = connect(url=own.url)
    assert offered(team, read_only=True) == set()
    decide(wiki, "search", "ask", read_only=True)
    decide(wiki, "publish", "deny", read_only=True)
    assert offered(team, read_only=True) == {"wiki__search"}
    assert offered(team) == {"wiki__search", "wiki__erase"}


def test_a_server_that_is_turned_off_offers_nothing(team, wiki, own):
    change_server(wiki, enabled=False, actor=team.admin.actor)
    assert tools_of(team.organisation.pk) == BUILTIN_TOOLS


def test_another_organisation_gets_none_of_the_tools(team, wiki):
    assert tools_of(team.outsider.user.memberships.get().organisation_id) == BUILTIN_TOOLS


def test_the_catalogue_costs_one_query_and_no_request(team, wiki, own):
    own.headers.clear()
    with CaptureQueriesContext(connection) as queries:
        assert "wiki__search" in tools_of(team.organisation.pk)
        assert "wiki__search" in offered(team)
    assert (len(queries), own.headers) == (2, [])


@pytest.mark.parametrize(
    ("policy", "read_only", "cause"),
    [("deny", True, "withdrawn"), ("allow", False, "withdrawn"), ("ask", True, "no approval")],
)
def test_a_change_reaches_a_tool_that_was_already_offered(team, wiki, own, decide, site, policy, read_only, cause):
    decide(wiki, "search", "allow", read_only=True)
    tool = tools_for_round(team.organisation.pk, read_only=True)["wiki__search"]
    assert not tool.needs({}, site)
    decide(wiki, "search", policy, read_only=read_only)
    with pytest.raises(ToolError, match=cause):
        tool.run({}, site, access=Access(), alive=lambda: True)
    assert own.calls == []


def test_any_name_becomes_one_that_providers_take(team, connect, own, use):
    names = ["pages.find", "pages/find", "pages_find", "搜索", "x" * 100, "x" * 101, "bash"]
    own.tools = [listed(name) for name in names]
    wiki = connect(url=own.url)
    assert len(offered(team)) == len(names)
    assert all(re.fullmatch(r"wiki__[A-Za-z0-9_-]{1,58}", name) for name in offered(team))
    use(wiki.tools.get(remote_name="搜索").name)
    assert own.calls == [("搜索", {})]


def test_refreshing_keeps_policies_and_names_what_changed(team, wiki, own, decide, events):
    decide(wiki, "search", "allow", read_only=True)
    huge = {"type": "object", "description": "x" * 60_000}
    own.tools = [listed("search", description="Finds\0more."), listed("erase"), listed("huge", input_schema=huge)]
    assert refresh_tools(wiki, actor=team.admin.actor) == policies.Refreshed(
        added=["wiki__erase"], changed=["wiki__search"], removed=["wiki__publish"], skipped=["wiki__huge"]
    )
    assert list(wiki.tools.values_list("name", "policy", "read_only", "description")) == [
        ("wiki__erase", "ask", False, ""),
        ("wiki__search", "allow", True, "Finds\ufffdmore."),
    ]
    assert events("mcp_server.refreshed")[-1].actor_name == team.admin.user.username


def test_a_schema_that_would_fail_the_models_request_is_mended_or_left_out(team, connect, own):
    word = {"word": {"type": "string", "pattern": r"^\p{L}+$"}}
    own.tools = [
        listed("either", input_schema={"type": "object", "properties": word, "anyOf": [{"required": ["word"]}]}),
        listed("broken", input_schema={"type": "object", "properties": {"word": {"type": "text"}}}),
    ]
    connect(url=own.url)
    assert offered(team) == {"wiki__either"}
    kept = tools_of(team.organisation.pk)["wiki__either"]
    assert kept.schema == {"type": "object", "properties": word}
    assert '{"anyOf": [{"required": ["word"]}]}' in kept.description


def test_a_tool_with_odd_names_and_a_tuple_is_offered_and_gets_its_own_names(team, connect, own, use):
    properties = {"$top": {"type": "integer"}, "at": {"type": "array", "items": [{"type": "number"}] * 2}}
    own.tools = [listed("query", input_schema={"type": "object", "properties": properties})]
    connect(url=own.url)
    [top] = tools_of(team.organisation.pk)["wiki__query"].schema["properties"].keys() - {"at"}
    use("wiki__query", **{top: 5, "at": [1, 2]})
    assert own.calls == [("query", {"$top": 5, "at": [1, 2]})]


def test_a_failed_refresh_keeps_the_tools(team, wiki, own):
    own.instead = Response(status_code=401)
    with pytest.raises(Conflict, match="HTTP 401"):
        refresh_tools(wiki, actor=team.admin.actor)
    assert offered(team) == {"wiki__search", "wiki__publish"}


def test_too_long_a_list_is_refused(connect, own, monkeypatch):
    monkeypatch.setattr(client, "LISTED_TOOLS", 3)
    own.tools = [listed(f"tool{number}") for number in range(9)]
    with pytest.raises(Conflict, match="limit of 3"):
        connect(url=own.url)


def test_tools_over_the_limit_stay_denied_until_there_is_room(team, connect, own, decide, monkeypatch):
    monkeypatch.setattr(policies, "OFFERED_TOOLS", 1)
    wiki = connect(url=own.url)
    assert offered(team) == {"wiki__search"}
    with pytest.raises(Conflict, match="at most 1 MCP tools"):
        decide(wiki, "publish", "allow")
    decide(wiki, "search", "deny")
    decide(wiki, "publish", "allow")
    assert offered(team) == {"wiki__publish"}
