import re

import pytest
from django.urls import reverse

from cybernetics.actions.config import update_settings
from cybernetics.config import Settings, settings_of, stored_values
from cybernetics.models import OutsideAgent
from gate.setting_labels import SECTIONS
from tests.admin.forms import Form, errors_of, events, url_of
from tests.support.model_server import fail

pytestmark = pytest.mark.once

CHANGED = {
    "hard_gate": False,
    "gate_mode": "denylist",
    "gated_tools": ["bash"],
    "gate_allowlist": ["read"],
    "gate_allowlist_extra": ["edit"],
    "gate_approval_relay": False,
    "approval_timeout_minutes": 0.5,
    "all_goals_mode": True,
    "input_policy": "queue",
    "implicit_trigger": False,
    "tool_name": "goals",
    "session_model": "openai/session",
    "task_agent_model": "task",
    "verify_agent_model": "verify",
    "exam_agent_model": "exam",
    "triage_agent_model": "maker/triage",
    "rounds_per_subgoal": 4,
    "max_rounds": 5,
    "max_concurrent_rounds": 6,
    "depth": "quick",
    "executor": "persistent",
    "task_agent": "mine",
    "axioms": ["Write tests.", "保持简单。"],
    "check_timeout_seconds": 7,
    "check_runs": 3,
    "proof_seconds": 0,
    "strengthen": False,
    "examine": False,
    "guard_harness": False,
    "max_output_tokens": 700,
    "reasoning_effort": "high",
    "outage_minutes": 0.25,
    "goal_budget_tokens": 8,
    "goal_budget_usd": 9.5,
    "goal_budget_minutes": 10.5,
    "monthly_budget_tokens": 11,
    "monthly_budget_usd": 12.5,
    "monthly_budget_minutes": 13.5,
}


@pytest.fixture(autouse=True)
def outside_agent(team):
    OutsideAgent.objects.create(name="mine", command="true")


def roles_of(team):
    return settings_of(team.organisation.pk).model_dump()["roles"]


def test_every_setting_is_on_the_card_with_its_key(card):
    assert {name for section in SECTIONS for name in section.settings} | {"roles"} == set(Settings.model_fields)
    html = card().html
    assert [field.alias for field in Settings.model_fields.values() if f"<code>{field.alias}</code>" not in html] == []


def test_every_setting_can_be_changed_and_is_audited(team, card):
    assert {*CHANGED, "roles"} == set(Settings.model_fields)
    before = settings_of(team.organisation.pk)

    card().add_row("roles", name="review", model="careful").save(
        **CHANGED | {"axioms": "Write tests.\r\n\r\n保持简单。"}
    )

    expected = Settings(**CHANGED, roles={"review": {"model": "careful"}})
    assert settings_of(team.organisation.pk) == expected
    event = events("config.changed")[-1]
    assert event.actor_name == team.admin.user.username
    assert event.data == {"before": before.model_dump(), "after": expected.model_dump()}


@pytest.mark.parametrize("stored", [{}, Settings(**CHANGED, roles={"review": {"model": "careful"}}).model_dump()])
def test_saving_without_an_edit_changes_nothing(team, card, stored):
    update_settings(team.organisation, stored, actor=team.admin.actor)
    before = stored_values(team.organisation.pk), len(events("config.changed"))
    card().save()
    assert (stored_values(team.organisation.pk), len(events("config.changed"))) == before


def test_blank_restores_the_default_and_unset_is_stored_as_unset(team, card):
    texts = {name: value for name, value in CHANGED.items() if not isinstance(value, bool | list)}
    card().save(**texts, gated_tools=["bash"])
    card().save(**dict.fromkeys(texts, ""), gated_tools=["*"])
    assert stored_values(team.organisation.pk) == {}


def test_an_empty_tool_list_is_not_the_default(team, card):
    card().save(gate_allowlist=[])
    assert settings_of(team.organisation.pk).gate_allowlist == []
    assert "gate_allowlist" not in card().values


def test_a_listed_tool_that_has_gone_is_kept(team, card):
    update_settings(team.organisation, {"gateAllowlistExtra": ["gone"]}, actor=team.admin.actor)
    form = card()
    assert "gone (not a known tool)" in form.html
    form.save(gate_allowlist_extra=[*form.values["gate_allowlist_extra"], "edit"])
    assert settings_of(team.organisation.pk).gate_allowlist_extra == ["gone", "edit"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rounds_per_subgoal", "0"),
        ("max_rounds", "many"),
        ("max_rounds", "2.5"),
        ("goal_budget_usd", "-1"),
        ("goal_budget_usd", "nan"),
        ("goal_budget_tokens", "9" * 30),
        ("tool_name", "bash"),
        ("tool_name", "two words"),
        ("gate_mode", "off"),
        ("session_model", "a\x00b"),
        ("axioms", "x" * 2001),
        ("gated_tools", ["not a name"]),
        ("gated_tools", ["*", "read"]),
    ],
)
def test_an_invalid_setting_is_refused_at_its_field(team, card, name, value):
    before = stored_values(team.organisation.pk)
    assert list(errors_of(card().send(hard_gate=False, **{name: value}))) == [name]
    assert stored_values(team.organisation.pk) == before


def test_edits_survive_a_refusal(team, card):
    form = card().add_row("roles", name="review", model="careful")
    refused = form.send(hard_gate=False, gate_allowlist=[], gate_allowlist_extra=["edit"], max_rounds="0")

    Form(team.admin, form.url, refused).save(max_rounds="9")

    settings = settings_of(team.organisation.pk)
    assert (settings.hard_gate, settings.gate_allowlist, settings.gate_allowlist_extra) == (False, [], ["edit"])
    assert (settings.max_rounds, list(settings.roles)) == (9, ["review"])


def test_two_admins_do_not_overwrite_each_other(team, card):
    slower = card()
    card(team.operator).save(**CHANGED | {"axioms": "\n".join(CHANGED["axioms"])})
    slower.save(max_rounds=99)
    assert settings_of(team.organisation.pk) == Settings(**CHANGED | {"max_rounds": 99})


def test_two_admins_edit_roles_side_by_side(team, card):
    roles = {name: {"provider": "", "model": name} for name in "abc"}
    update_settings(team.organisation, {"roles": roles}, actor=team.admin.actor)
    slower = card()

    faster = card(team.operator).row("roles", 0, DELETE="on").row("roles", 1, provider="openai")
    faster.add_row("roles", name="d", model="d").save()
    slower.row("roles", 1, model="better").row("roles", 2, name="renamed").save()

    assert roles_of(team) == {
        "b": {"provider": "openai", "model": "better"},
        "d": {"provider": "", "model": "d"},
        "renamed": {"provider": "", "model": "c"},
    }


def test_a_role_name_that_was_taken_meanwhile_is_refused(team, card):
    slower = card()
    card().add_row("roles", name="taken", model="first").save()
    assert "roles" in errors_of(slower.add_row("roles", name="taken", model="second").send())["__all__"]
    assert roles_of(team) == {"taken": {"provider": "", "model": "first"}}


@pytest.mark.parametrize(
    ("edits", "kept", "words"),
    [
        ({}, "read glob grep ask_user_question cybernetics", "It cannot change anything"),
        ({"gate_allowlist": [], "tool_name": "goals"}, "goals", "It cannot change anything"),
        ({"gate_allowlist": [], "gate_allowlist_extra": ["edit"]}, "edit cybernetics", "no verifier: edit."),
        ({"gate_mode": "denylist"}, "read glob grep ask_user_question cybernetics", "only a partial gate"),
        (
            {"gate_mode": "denylist", "gated_tools": ["write", "edit", "read", "glob", "grep"]},
            "bash ask_user_question cybernetics",
            "no verifier: bash.",
        ),
        (
            {"hard_gate": False, "max_rounds": "x"},
            "read glob grep write edit bash ask_user_question cybernetics",
            "is off",
        ),
    ],
)
def test_the_preview_follows_unsaved_edits(team, card, edits, kept, words):
    before = stored_values(team.organisation.pk)
    html = card().send(url_of(team.organisation.config, "preview"), **edits).content.decode()
    assert set(re.findall(r">(\w+)</code>", html.split("</p>")[0])) == set(kept.split())
    assert words in html
    assert stored_values(team.organisation.pk) == before


def test_the_card_waits_for_no_provider(card, provider, monkeypatch):
    monkeypatch.setattr("cybernetics.llm.list_models", lambda endpoint: pytest.fail("a provider was asked"))
    card().save(task_agent_model="own/unlisted")
    assert card().values["task_agent_model"] == ["own/unlisted"]


def test_suggestions_come_from_the_provider(team, provider, own_server):
    url = reverse("admin:cybernetics_config_models", args=[team.organisation.pk])
    own_server.models = ["small", "large"]
    assert team.admin.web.get(url, {"provider": "own"}).json() == {"models": ["large", "small"]}
    own_server.models = fail(503)
    assert "HTTP 503" in team.admin.web.get(url, {"provider": "own"}).json()["error"]
    assert team.admin.web.get(url, {"provider": "absent"}).status_code == 404


def test_each_fault_shows_beside_its_own_field(team, card):
    wrong = {"tool_name": "my tool", "max_output_tokens": "-1", "max_rounds": "9" * 20, "goal_budget_usd": "0"}
    page = card().send(**wrong).text
    assert [name for name in wrong if f'id="id_{name}_error"' not in page] == []
    assert stored_values(team.organisation.pk) == {}


def test_a_session_model_needs_its_provider(team, card):
    card().save(session_model="openai/one")
    assert "Name its provider too" in card().send(session_model="two").text
    assert settings_of(team.organisation.pk).session_model == "openai/one"


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        (
            {"gatedTools": ["Bash"]},
            "gatedTools: There is no tool “Bash”, so this entry has no effect. Did you mean “bash”?",
        ),
        ({"gateAllowlist": ["read", "serch"]}, "gateAllowlist: There is no tool “serch”"),
        ({"gateAllowlistExtra": ["wiki__search"]}, "gateAllowlistExtra: There is no tool “wiki__search”"),
        ({"roles": {"verifier": {"model": "m"}}}, "Did you mean “verify”?"),
        ({"roles": {"Default": {"model": "m"}}}, "Did you mean “default”?"),
        ({"roles": {"review": {"provider": "opnai", "model": "m"}}}, "does not exist. Did you mean “openai”?"),
        ({"taskAgentModel": "opnai/m"}, "no provider “opnai”, so the text for “opnai/m” goes to “openai”."),
    ],
)
def test_a_name_that_leads_nowhere_is_kept_and_warned_about(team, card, model, changes, warning):
    [given] = team.admin.api.patch("/orgs/team/config", **changes).json()["warnings"]
    assert warning in given
    assert team.member.api.get("/orgs/team/config").json()["warnings"] == [given]
    assert given in card().html


def test_known_names_raise_no_warning(team, model):
    server = team.organisation.mcp_servers.create(name="wiki", enabled=False)
    server.tools.create(name="wiki__search", schema={}, policy="deny")
    roles = {"verify": {"provider": "openai", "model": "m"}, "review": {"model": "maker/m"}}
    changes = {"gateAllowlistExtra": ["wiki__search", "cybernetics"], "roles": roles}
    assert team.admin.api.patch("/orgs/team/config", **changes).json()["warnings"] == []


def test_the_object_that_was_read_can_be_sent_back_and_changes_only_what_was_edited(team, model):
    read = team.admin.api.patch("/orgs/team/config", **{"gatedTools": ["nothing"]}).json()
    assert team.admin.api.patch("/orgs/team/config", **read | {"maxRounds": 4}).json() == read | {"maxRounds": 4}
    assert stored_values(team.organisation.pk) == {"gatedTools": ["nothing"], "maxRounds": 4}


def test_an_unset_output_limit_is_shown_as_null_and_choosing_one_is_a_change(team):
    assert team.admin.api.get("/orgs/team/config").json()["maxOutputTokens"] is None
    update_settings(team.organisation, {"maxOutputTokens": 8192}, actor=team.admin.actor)
    assert events("config.changed")[-1].data["after"] == {"maxOutputTokens": 8192}


def test_a_goal_tool_named_like_an_mcp_tool_is_warned_about(team, model):
    team.organisation.mcp_servers.create(name="wiki").tools.create(name="wiki__search", schema={})
    [warning] = team.admin.api.patch("/orgs/team/config", toolName="wiki__search").json()["warnings"]
    assert "the session agent cannot call it" in warning


@pytest.mark.parametrize(("allowed", "callable"), [([], False), (["wiki__edit"], True)])
def test_the_preview_keeps_a_tool_that_asks_apart_until_it_is_allowed(team, card, configure, allowed, callable):
    team.organisation.mcp_servers.create(name="wiki").tools.create(name="wiki__edit", schema={}, policy="ask")
    configure(gateMode="denylist", gateAllowlistExtra=allowed)
    kept, _end, rest = card().html.partition('<p class="kept">')[2].partition("</p>")
    assert ("wiki__edit" in kept, "Not callable" in rest) == (callable, not callable)


def test_a_refused_card_opens_at_its_first_fault(card):
    page = card().send(goal_budget_usd="0", monthly_budget_usd="-1").text
    assert re.findall(r'name="(\w+)"[^>]* autofocus', page) == ["goal_budget_usd"]


@pytest.mark.parametrize(
    ("row", "words"), [({"name": "<b>"}, "Begin with a letter"), ({"provider": "a b"}, "Use up to")]
)
def test_a_bad_role_is_refused_in_its_row_in_plain_words(card, row, words):
    refused = card().add_row("roles", **{"name": "review", "model": "m"} | row).send()
    [errors] = refused.context["inline_admin_formsets"][0].formset.errors
    assert words in errors[next(iter(row))][0]


def test_the_api_shows_no_regular_expression(team):
    detail = team.admin.api.patch("/orgs/team/config", toolName="a b").json()["detail"]
    assert detail == "toolName: It is empty or too long, or has a character that is not allowed in it."


def test_an_axiom_of_several_lines_stays_whole(team, card, configure):
    configure(axioms=["First line\nsecond line", "Be brief"])
    card().save()
    assert len(events("config.changed")) == 1
    card().save(axioms="Be brief\r\nBe kind")
    assert settings_of(team.organisation.pk).axioms == ["Be brief", "Be kind", "First line\nsecond line"]
