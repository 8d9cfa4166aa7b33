import json
from decimal import Decimal

import pytest

from cybernetics.actions.providers import add_price, remove_provider, update_provider
from cybernetics.config import settings_of
from cybernetics.errors import Conflict, Forbidden, NotFound
from cybernetics.models import Event, ModelPrice, Provider
from cybernetics.providers import Catalogue
from tests.admin.forms import Form, errors_of, events, list_url, url_of
from tests.llm.test_services import ACCOUNT, CLAUDE, PROJECT
from tests.support.driving import Desk
from tests.support.model_server import ModelServer, fail, raw_body
from tests.support.scripts import ScriptedModel, writes

pytestmark = pytest.mark.once

KEY = "key-of-the-organisation"


@pytest.fixture
def elsewhere():
    with ModelServer() as server:
        yield server.url


def add(person, organisation, **values):
    given = {"organisation": organisation.pk, "name": "added", "kind": "openai-compatible", "api_key": KEY} | values
    return Form(person, list_url(Provider, "add")).send(**given)


def notices(person):
    return " ".join(map(str, person.web.get(list_url(Provider)).context["messages"]))


def test_a_key_is_encrypted_and_never_shown(team, own_server, loopback_is_public):
    refused = add(team.admin, team.organisation, base_url="nowhere")
    add(team.admin, team.organisation, base_url=own_server.url)
    provider = Provider.objects.get()
    Form(team.admin, url_of(provider)).save(context_tokens=8000)

    provider.refresh_from_db()
    assert (provider.api_key, provider.context_tokens) == (KEY, 8000)
    pages = [refused, team.admin.web.get(url_of(provider)), team.admin.web.get(list_url(Provider))]
    stored = [provider.encrypted_key, *Event.objects.values_list("payload", flat=True)]
    assert not any(KEY in text for text in [*stored, *(page.content.decode() for page in pages)])
    assert team.admin.web.get(list_url(Provider), {"encrypted_key__startswith": "g"}).status_code == 400


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"base_url": ""}, "base_url"),
        ({"base_url": "ftp://127.0.0.1/v1"}, "base_url"),
        ({"base_url": "http://name:password@127.0.0.1/v1"}, "base_url"),
        ({"base_url": "http://127.0.0.1:port/v1"}, "base_url"),
        ({"api_key": "密钥"}, "api_key"),
        ({"name": "a/b"}, "name"),
        ({"context_tokens": 5}, "context_tokens"),
    ],
)
def test_a_bad_provider_is_refused_at_its_field(team, own_server, loopback_is_public, values, field):
    assert list(errors_of(add(team.admin, team.organisation, **{"base_url": own_server.url} | values))) == [field]
    assert not Provider.objects.exists()


@pytest.mark.parametrize(
    ("values", "field", "words"),
    [
        ({"kind": "azure"}, "base_url", "RESOURCE.openai.azure.com"),
        ({"kind": "bedrock"}, "base_url", "bedrock-runtime.REGION"),
        ({"kind": "vertex", "base_url": "http://127.0.0.1/v1"}, "base_url", "projects/PROJECT"),
        ({"kind": "azure", "base_url": "http://127.0.0.1/openai/v1?api-key=secret"}, "base_url", "no query"),
        ({"kind": "ollama"}, "base_url", "private address"),
        ({"kind": "bedrock", "base_url": "http://127.0.0.1", "api_key": ""}, "api_key", "not lent"),
        (
            {"kind": "vertex", "base_url": "http://127.0.0.1/projects/p/locations/l", "api_key": ""},
            "api_key",
            "not lent",
        ),
    ],
)
def test_each_kind_says_what_it_needs(team, values, field, words):
    assert words in errors_of(add(team.admin, team.organisation, **values))[field]
    assert not Provider.objects.exists()


def test_only_the_operator_allows_a_private_address(team, own_server):
    private = {"base_url": own_server.url, "allow_private": "on"}
    assert "private address" in errors_of(add(team.admin, team.organisation, **private))["base_url"]
    assert add(team.operator, team.organisation, **private).status_code == 302
    assert Provider.objects.get().allow_private
    with pytest.raises(Forbidden):
        update_provider(Provider.objects.get(), allow_private=True, actor=team.admin.actor)


def test_an_admin_cannot_move_a_grant_to_another_private_address(team, provider, own_server, elsewhere):
    assert (
        "private" in errors_of(Form(team.admin, url_of(provider)).send(base_url=elsewhere, api_key="new"))["base_url"]
    )
    Form(team.admin, url_of(provider)).save(api_key="new")
    provider.refresh_from_db()
    assert (provider.base_url, provider.allow_private, provider.api_key) == (own_server.url, True, "new")


@pytest.mark.parametrize(("who", "kept"), [("admin", False), ("operator", True)])
def test_an_admins_change_of_url_drops_the_grant(team, provider, elsewhere, loopback_is_public, who, kept):
    Form(getattr(team, who), url_of(provider)).save(base_url=elsewhere, api_key="new")
    provider.refresh_from_db()
    assert (provider.base_url, provider.allow_private) == (elsewhere, kept)
    assert events("provider.changed")[-1].data["after"]["allowPrivate"] is kept


@pytest.mark.parametrize("who", ["admin", "operator"])
def test_the_stored_key_does_not_follow_a_new_url(team, provider, elsewhere, loopback_is_public, who):
    form = Form(getattr(team, who), url_of(provider))
    assert "Enter it again" in errors_of(form.send(base_url=elsewhere))["api_key"]
    assert Provider.objects.get().endpoint == provider.endpoint

    form.save(base_url=elsewhere, forget_key="on")
    assert Provider.objects.values_list("base_url", "encrypted_key").get() == (elsewhere, "")


def test_a_change_of_kind_is_a_change_of_url(team, provider):
    update_provider(provider, kind="openai", base_url="", api_key=KEY, actor=team.admin.actor)
    assert list(errors_of(Form(team.admin, url_of(provider)).send(kind="deepseek"))) == ["api_key"]


@pytest.mark.parametrize("edit", [{"api_key": "new"}, {"allow_private": "on"}])
def test_no_key_or_grant_goes_to_a_url_that_was_not_seen(team, provider, elsewhere, loopback_is_public, edit):
    update_provider(provider, allow_private=False, actor=team.operator.actor)
    slower = Form(team.operator, url_of(provider))
    Form(team.admin, url_of(provider)).save(base_url=elsewhere, forget_key="on")

    assert "meanwhile" in errors_of(slower.send(**edit))["base_url"]
    slower.save(context_tokens=8000)
    stored = Provider.objects.values_list("base_url", "encrypted_key", "allow_private", "context_tokens")
    assert stored.get() == (elsewhere, "", False, 8000)


def test_connection_is_tested_from_the_list_and_from_the_form(team, provider, own_server):
    team.admin.web.post(list_url(Provider), {"action": "test_connection", "_selected_action": provider.pk})
    assert "“own”: Connected. It lists 1 model. scripted" in notices(team.admin)

    own_server.models = fail(401, f"{KEY} is wrong")
    Form(team.admin, url_of(provider)).save(_test="1")
    assert "refused the API key (HTTP 401: [key] is wrong)" in notices(team.admin)


def test_removing_a_provider_is_audited(team, provider):
    assert team.admin.web.post(url_of(provider, "delete"), {"post": "yes"}).status_code == 302
    assert not Provider.objects.exists()
    assert events("provider.removed")[0].data["before"]["name"] == "own"


@pytest.mark.parametrize("who", ["member", "reviewer", "outsider", "agent"])
def test_the_actions_refuse_all_but_admins(team, provider, who):
    actor = getattr(team, who).actor
    with pytest.raises((Forbidden, NotFound)):
        update_provider(provider, api_key="new", actor=actor)
    with pytest.raises((Forbidden, NotFound)):
        add_price(team.organisation, "own/small", input=Decimal(1), output=Decimal(1), actor=actor)


def test_a_price_is_added_changed_and_removed(team, provider):
    def price():
        return Catalogue(team.organisation.pk, settings_of(team.organisation.pk)).model("own", "small").price

    Form(team.admin, list_url(ModelPrice, "add")).save(model="own/small", input="0", output="2.5")
    row = ModelPrice.objects.get()
    slower = Form(team.admin, url_of(row))
    Form(team.operator, url_of(row)).save(input="1")
    slower.save(cache_read="0.1")
    assert (price().input, price().output, price().cache_read) == (1, Decimal("2.5"), Decimal("0.1"))

    team.admin.web.post(url_of(row, "delete"), {"post": "yes"})
    assert price() is None
    assert [len(events(f"price.{type}")) for type in ("added", "changed", "removed")] == [1, 2, 1]


@pytest.mark.parametrize(("field", "value"), [("model", "bare"), ("output", "-1"), ("cache_read", "-1"), ("input", "")])
def test_a_bad_price_is_refused_at_its_field(team, provider, field, value):
    values = {"model": "own/small", "input": "1", "output": "1", field: value}
    assert list(errors_of(Form(team.admin, list_url(ModelPrice, "add")).send(**values))) == [field]
    assert not ModelPrice.objects.exists()


def test_a_price_for_a_model_that_nobody_is_known_to_have_gets_a_warning(team, provider, own_server):
    def warns(model):
        Form(team.admin, list_url(ModelPrice, "add")).save(model=model, input="1", output="1")
        return f"not known to have “{model.removeprefix('own/')}”" in notices(team.admin)

    assert (warns("own/scripted"), warns("own/scirpted")) == (False, True)
    own_server.models = fail(404)
    assert (warns("own/gpt-4o"), warns("own/gtp-4o")) == (False, True)
    assert ModelPrice.objects.count() == 4


def test_a_price_needs_a_provider_that_exists(team, provider):
    refused = Form(team.admin, list_url(ModelPrice, "add")).send(model="onw/small", input="1", output="1")
    assert errors_of(refused) == {"model": "There is no provider “onw”. Add it first, or name one of these: own."}


def test_an_error_beside_its_field_does_not_begin_with_the_apis_name_for_it(team):
    assert errors_of(add(team.admin, team.organisation))["base_url"].startswith("A compatible server needs one")
    assert errors_of(add(team.admin, team.organisation, name="My own"))["name"].startswith("Use only a to z")


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"sessionModel": "own/chat"}, "Session model: own/chat"),
        ({"taskAgentModel": "own/task"}, "Task agent: own/task"),
        ({"roles": {"review": {"model": "own/m"}}}, "The role “review”: own/m"),
        ({"roles": {"review": {"provider": "own", "model": "m"}}}, "The role “review”: own/m"),
    ],
)
def test_a_provider_in_use_is_not_removed(team, provider, configure, setting, named):
    configure(**setting)
    assert named in team.admin.web.get(url_of(provider, "delete")).text
    team.admin.web.post(url_of(provider, "delete"), {"post": "yes"})
    with pytest.raises(Conflict, match=named):
        remove_provider(provider, actor=team.admin.actor)
    assert Provider.objects.exists()


def test_naming_a_provider_that_was_removed_is_warned_about(team, provider, model, configure):
    remove_provider(provider, actor=team.admin.actor)
    [warning] = configure(taskAgentModel="own/task")["warnings"]
    assert "the text for “own/task” goes to “openai”" in warning


def connect(team, kind, server):
    """Fills in the form, and presses “Save and test connection”."""
    url = server.url.removesuffix("/v1") if kind == "anthropic" else server.url
    assert add(team.admin, team.organisation, kind=kind, base_url=url, _test="1").status_code == 302
    return notices(team.admin)


@pytest.mark.parametrize("kind", ["openai", "anthropic", "openai-compatible"])
def test_a_web_page_in_place_of_a_provider_is_said_plainly(team, own_server, loopback_is_public, kind):
    own_server.models = raw_body("<html>Welcome</html>", "text/html")
    assert "check its base URL (it is a web page, or not what" in connect(team, kind, own_server)


@pytest.mark.parametrize(
    ("kind", "base", "model", "key"),
    [
        ("azure", "/openai/v1", "my-deployment", KEY),
        ("bedrock", "", CLAUDE, "OWN:secret-of-the-organisation"),
        ("vertex", PROJECT, "gemini-2.5-pro", json.dumps(ACCOUNT)),
    ],
    ids=["azure", "bedrock", "vertex"],
)
def test_each_cloud_goes_from_the_form_to_a_met_goal(team, board, card, kind, base, model, key):
    with ScriptedModel(base=base) as server:
        server.task = writes("notes.txt")
        values = {"kind": kind, "base_url": server.url, "api_key": key, "allow_private": "on"}
        assert add(team.operator, team.organisation, **values, _test="1").status_code == 302
        assert "Connected." in notices(team.operator)
        card().save(session_model=f"added/{model}")
        goal = Desk(team, board).run(checks=["test -f notes.txt"])

    assert (goal["status"], goal["proof"]["level"]) == ("met", "tested")


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("openai", "/v1/responses"),
        ("anthropic", "/v1/messages"),
        ("deepseek", "/v1/chat/completions"),
        ("gemini", "/v1/chat/completions"),
        ("ollama", "/v1/chat/completions"),
    ],
)
def test_each_kind_goes_from_the_form_to_a_met_goal(team, board, card, loopback_is_public, kind, path):
    with ScriptedModel() as server:
        server.task = writes("notes.txt")
        assert "Connected. It lists 1 model." in connect(team, kind, server)
        card().save(session_model="added/scripted")
        goal = Desk(team, board).run(checks=["test -f notes.txt"])

    assert (goal["status"], goal["proof"]["level"]) == ("met", "tested")
    sent = {(each.path, each.model, each.headers["Authorization"]) for each in server.requests}
    assert sent == {(path, "scripted", f"Bearer {KEY}")}
