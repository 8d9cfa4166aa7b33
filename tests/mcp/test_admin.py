import json

import pytest
from starlette.responses import JSONResponse

from cybernetics.errors import Conflict, Forbidden, Invalid, NotFound
from gate.mcp.models import McpServer
from gate.mcp.policies import refresh_tools, set_policy
from gate.mcp.servers import add_server, change_server, remove_server
from tests.admin.forms import Form, errors_of, list_url
from tests.mcp.servers import listed

SERVERS, TOOLS = "/admin/gate/mcpserver/", "/admin/gate/mcptool/"
KEY = "key-for-the-wiki-0123"


def post(person, path, **fields):
    return person.web.post(path, {"timeout_seconds": 120, "enabled": "on"} | fields, follow=True)


def add(team, person, **fields):
    return post(person, f"{SERVERS}add/", organisation=team.organisation.pk, name="wiki", **fields)


def test_an_admin_adds_a_server_sets_policies_and_removes_it(team, own, loopback_is_public, events):
    own.tools.append(listed("markup", description="<script>alert(1)</script>"))
    assert "3 new" in add(team, team.admin, url=f"{own.url}?secret=hidden", key=KEY).text
    server = McpServer.objects.get()
    assert (server.key, server.allow_private) == (KEY, False)
    assert KEY not in server.encrypted_key + team.admin.web.get(f"{SERVERS}{server.pk}/change/").text
    [added] = events("mcp_server.added")
    assert (json.loads(added.payload)["after"]["url"], KEY in added.payload) == (own.url, False)
    assert "&lt;script&gt;" in team.admin.web.get(f"{TOOLS}?server__id__exact={server.pk}").text

    markup, publish, search = server.tools.all()
    post(team.admin, f"{TOOLS}{search.pk}/change/", policy="allow", read_only="on")
    post(team.admin, TOOLS, action="deny", _selected_action=[markup.pk, publish.pk])
    assert list(server.tools.values_list("policy", "read_only")) == [("deny", False), ("deny", False), ("allow", True)]
    assert len(events("mcp_tool.changed")) == 3

    post(team.admin, f"{SERVERS}{server.pk}/delete/", post="yes")
    assert (McpServer.objects.count(), len(events("mcp_server.removed"))) == (0, 1)


def test_tools_are_refreshed_from_the_list_and_from_the_form(team, wiki, own):
    own.tools.append(listed("erase"))
    assert "1 new, 0 gone" in post(team.admin, SERVERS, action="refresh_tools", _selected_action=[wiki.pk]).text
    own.tools.pop()
    assert "0 new, 1 gone" in post(team.admin, f"{SERVERS}{wiki.pk}/change/", refresh="on").text


def test_a_server_that_is_down_is_saved_and_shown_as_down(team, own):
    own.instead = JSONResponse({}, 502)
    assert "could not be listed" in add(team, team.operator, url=own.url, allow_private="on").text
    page = team.admin.web.get(SERVERS).text
    assert "Down: " in page
    assert "HTTP 502" in page


def test_an_admins_form_takes_no_private_address_and_no_command(team, own, tmp_path):
    assert "Only the operator" in add(team, team.admin, url=own.url, allow_private="on").text
    assert "either a URL or a command" in add(team, team.admin, command=f"touch {tmp_path}/ran").text
    assert (McpServer.objects.count(), own.headers, (tmp_path / "ran").exists()) == (0, [], False)


def test_an_admin_can_turn_the_operators_server_off_but_not_point_it_elsewhere(team, wiki, own):
    page = f"{SERVERS}{wiki.pk}/change/"
    assert "Only the server&#x27;s operator" in post(team.admin, page, key=KEY).text
    post(team.admin, page, url=f"{own.url}/other", command="true", enabled="")
    wiki.refresh_from_db()
    assert (wiki.url, wiki.allow_private, wiki.command, wiki.key_name, wiki.key) == (own.url, True, "", "", "")
    assert (wiki.enabled, wiki.timeout_seconds) == (False, 120)


def test_the_actions_keep_commands_and_private_addresses_for_the_operator(team, own, loopback_is_public):
    public = {"url": own.url, "allow_private": False, "command": ""}
    private, command = public | {"allow_private": True}, public | {"url": "", "command": "true"}
    admin, organisation = team.admin.actor, team.organisation
    for setup in (private, command):
        with pytest.raises(Forbidden, match="operator"):
            add_server(organisation, "mine", **setup, actor=admin)
    for number, setup in enumerate((public, private, command)):
        server = add_server(organisation, f"server{number}", **setup, actor=team.operator.actor)
        for other in (public, private, command, command | {"command": "false"}, command | {"key_name": "PATH"}):
            if other != setup:
                with pytest.raises(Forbidden, match="operator"):
                    change_server(server, **other, actor=admin)
    with pytest.raises(Forbidden, match="operator"):
        change_server(server, actor=admin, key="")


def test_a_change_does_not_undo_one_made_since_the_server_was_read(team, wiki):
    change_server(McpServer.objects.get(), enabled=False, actor=team.admin.actor)
    change_server(wiki, timeout_seconds=5, actor=team.admin.actor)
    assert McpServer.objects.values_list("enabled", "timeout_seconds").get() == (False, 5)


def test_a_new_address_inherits_neither_the_key_nor_the_policies(team, connect, own, decide, loopback_is_public):
    wiki = connect(url=own.url, allow_private=False, key=KEY)
    decide(wiki, "search", "allow", read_only=True)
    page, moved = f"{SERVERS}{wiki.pk}/change/", f"{own.url}?moved"
    own.headers.clear()
    assert "Enter the key again" in post(team.admin, page, url=moved).text
    post(team.admin, page, url=moved, remove_key="on")
    assert set(wiki.tools.values_list("policy", "read_only")) == {("ask", False)}
    assert {headers.get("authorization") for headers in own.headers} == {None}


@pytest.mark.parametrize("who", ["member", "reviewer", "outsider", "agent"])
def test_nobody_else_sees_or_changes_a_server(team, wiki, own, who):
    person, tool = getattr(team, who), wiki.tools.first()
    for action in (
        lambda: add_server(team.organisation, "more", url=own.url, actor=person.actor),
        lambda: change_server(wiki, enabled=False, actor=person.actor),
        lambda: refresh_tools(wiki, actor=person.actor),
        lambda: set_policy(tool, actor=person.actor, policy="allow", read_only=True),
        lambda: remove_server(wiki, actor=person.actor),
    ):
        with pytest.raises(NotFound if who == "outsider" else Forbidden):
            action()
    for page in (f"{SERVERS}{wiki.pk}/change/", f"{SERVERS}{wiki.pk}/delete/", f"{TOOLS}{tool.pk}/change/"):
        assert person.web.get(page, follow=True).status_code in (403, 404)
    for page in (SERVERS, TOOLS):
        assert "wiki" not in person.web.get(page, follow=True).text


def test_bad_input_is_refused_with_its_cause(team, wiki, own):
    for name, setup, key, cause in [
        ("My_Wiki", {"command": "true"}, "", "lower-case"),
        ("wiki", {"command": "true"}, "", "already an MCP server"),
        ("other", {"command": " "}, "", "either a URL or a command"),
        ("other", {"url": own.url, "command": "true"}, "", "either a URL or a command"),
        ("other", {"command": "echo 'open"}, "", "No closing quotation"),
        ("other", {"command": "true"}, KEY, "Name the environment variable"),
        ("other", {"command": "true", "key_name": "A B"}, KEY, "only letters"),
        ("other", {"command": "true", "timeout_seconds": 0}, "", "from 1 to 3600"),
        ("other", {"url": own.url}, "two\nlines", "one line"),
        ("other", {"url": "wiki/mcp"}, "", "http:// or https://"),
        ("other", {"url": "http://[", "allow_private": True}, "", "http:// or https://"),
        ("other", {"url": own.url.replace("//", "//user:password@")}, "", "in the key"),
    ]:
        with pytest.raises((Invalid, Conflict), match=cause):
            add_server(team.organisation, name, **setup, actor=team.operator.actor, key=key)
    assert McpServer.objects.count() == 1


@pytest.mark.parametrize(("field", "typed"), [("name", "Wiki!"), ("url", "ftp://127.0.0.1/"), ("key_name", "a b")])
def test_a_refusal_stands_beside_its_field(team, field, typed):
    given = {"name": "wiki", "url": "http://127.0.0.1/mcp", field: typed}
    assert list(errors_of(Form(team.admin, list_url(McpServer, "add")).send(**given))) == [field]
