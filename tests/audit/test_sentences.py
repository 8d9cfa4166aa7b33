import ast
import csv
import io
import re
from pathlib import Path

import pytest
from django.urls import reverse
from django.utils.html import strip_tags

from cybernetics.access import TERMINAL, Actor
from cybernetics.actions.providers import add_price, add_provider, update_price
from goals.models import Delivery, Message, PullProof
from goals.projections.history.sentences import SENTENCES
from relay.models import Outcome
from tests.audit.records import asked_as_in_the_first_release, exported, note, page_of
from tests.support.driving import ok

ROOT = Path(__file__).parents[2]
TYPES = {key.partition("/")[0] for key in SENTENCES}
# Types that are put together as they are recorded.
COMPOSED = {"delivery": Delivery.State.values, "message": Message.Kind.values}
NOT_EVENTS = {"config.worktree", "core.compression", "notes.text", "user.delegate"}
FILES_AND_TASKS = re.compile(r".*\.(py|md|json|jsonl|toml|lock|flock|txt|html)|goals\..*|relay\.send_webhook")


def types_in_the_code():
    """Each dotted name in a module that records events, and any of a known family elsewhere."""
    families = {type.partition(".")[0] for type in TYPES}
    for path in (path for app in ("cybernetics", "gate", "goals", "relay") for path in (ROOT / app).rglob("*.py")):
        source = path.read_text()
        records = re.search(r"\b(record|record_for_account|move)\(", source)
        if path.name == "sentences.py" or "migrations" in path.parts:
            continue
        for family in re.findall(r'\bf"([a-z_]+)\.\{\w+\}"', source) if records else ():
            yield from (f"{family}.{kind}" for kind in COMPOSED[family])
        for node in ast.walk(ast.parse(source)):
            name = isinstance(node, ast.Constant) and re.fullmatch(r"([a-z_]+)\.[a-z_]+", str(node.value))
            if name and (records or name[1] in families) and not FILES_AND_TASKS.fullmatch(name[0]):
                yield name[0]


def latest(team, **query):
    return ok(team.reviewer.api.get("/orgs/team/events", **query))["items"][0]


def test_every_type_of_event_has_a_sentence():
    assert set(types_in_the_code()) - NOT_EVENTS == TYPES
    assert {f"approval.decided/{outcome}" for outcome in Outcome.values} <= SENTENCES.keys()
    assert {f"pull.proof_changed/{state}" for state in PullProof.State.values} <= SENTENCES.keys()


def test_a_real_history_leaves_no_blank_in_a_sentence(team, member):
    member.act(member.run(), "confirm")

    sentences = [each["sentence"] for each in ok(team.reviewer.api.get("/orgs/team/events", limit=500))["items"]]

    assert [each for each in sentences if "?" in each or "did this" in each] == []
    assert {"member confirmed “Write the notes”.", "operator added reviewer, with the role Reviewer."} <= {*sentences}


def test_a_change_is_told_by_its_labels_on_the_page_in_the_sheet_and_to_a_search(team, board):
    admin = team.admin.actor
    ok(team.admin.api.patch("/orgs/team/config", gateAllowlist=["read", "bash"], depth="quick", proofSeconds=5))
    own = {"kind": "openai-compatible", "base_url": "http://127.0.0.1:9/v1", "allow_private": True}
    add_provider(team.organisation, "own", **own, actor=TERMINAL)
    update_price(add_price(team.organisation, "own/small", input=0, output=2, actor=admin), output=3, actor=admin)
    note(team.organisation, "webhook.tested", {"webhookId": 1, "name": "Pager"}, admin)
    note(team.organisation, "webhook.changed", {"before": {"topics": ["met"]}, "after": {"topics": []}}, admin)
    note(board, "repository.changed", {"after": {"apiUrl": "/api", "label": "bots", "signOff": True}}, admin)
    call = {"tool": "crm__find", "args": {"who": ["a", "b"], "all": True}}
    note(board, "approval.requested", call, Actor("token", "carol"))
    note(board, "goal.revised", {"changes": {"budget": {"before": {"usd": None}, "after": {"usd": 2}}}})
    told = [
        "“The hard gate › Allowed tools” now has bash.",
        "“The hard gate › Allowed tools” no longer has glob, grep, ask_user_question.",
        "“The hard gate › Allowed tools” changed from read, glob, grep, ask_user_question to read, bash.",
        "the session agent may use these",
        "“Goals and rounds › Depth” changed from “Full: works, and is verified” to “Quick: only reads”.",
        "“Goals and rounds › Seconds for the map” changed from automatic to 5.",
        "May be a private address: yes.",
        "set a price for own/small, in US dollars per million tokens.",
        "Input: 0. Output: 2.",
        "“Output” changed from 2 to 3.",
        "tested the webhook Pager.",
        "“Send when” no longer has “A goal is met”.",
        "API address: /api. Issue label: bots. Add the author’s Signed-off-by line to commits: yes.",
        "An agent with carol’s token asked to run crm__find (who: a, b, all: yes) for",
        "“Budget” changed from nothing to (usd: 2).",
    ]

    page, sheet = strip_tags(team.reviewer.web.get(page_of(team, "audit")).text), exported(team, "csv")

    assert [line for line in told if line not in page or line not in sheet] == []
    assert [each for each in ('{"', "own chain", "Head matches") if each in page] == []
    assert "With an API token" in page
    for line in told:
        assert latest(team, q=f'"{line}"'), line


def test_an_upload_names_its_files_and_an_invited_person_joins(team, board):
    said = {
        "carol uploaded a, b to the workspace.": ("workspace.uploaded", {"paths": ["a", "b"], "replaced": []}),
        "carol uploaded a to the workspace, replacing a.": ("workspace.uploaded", {"paths": ["a"], "replaced": ["a"]}),
        "carol joined by invitation, with the role Member.": ("member.added", {"invitationId": 1, "role": "member"}),
    }
    for sentence, (type, data) in said.items():
        note(board, type, data, actor=Actor("person", "carol"))
        assert latest(team)["sentence"] == sentence


def test_an_unknown_type_still_reads(team, board):
    note(board, "kettle.boiled", {"litres": 2}, actor=Actor("person", "carol"))

    assert latest(team)["sentence"] == "carol did this: kettle.boiled."
    assert "Litres: 2." in team.reviewer.web.get(page_of(team, "audit")).text


def test_a_row_links_to_its_goal_and_request_and_shows_text_as_text(team, board):
    asked, _decided = asked_as_in_the_first_release(board, "echo <b>{who}\u202e", by="<i>carol", title="<u>Ship")

    row = team.reviewer.web.get(page_of(team, "audit")).text.split('class="audit-row"')[1]

    assert "<strong>&lt;i&gt;carol</strong> approved <code>echo &lt;b&gt;{who}\\u202e</code> once" in row
    assert f'<a href="/goals/{asked.goal_id}/">“&lt;u&gt;Ship”</a>' in row
    assert f'<a href="{page_of(team, "audit_event", board.pk, asked.seq)}">The request</a>' in row


def test_a_decision_on_a_plan_links_to_the_plan(team, board):
    note(board, "plan.decided", {"proposalId": 7, "title": "Move", "after": {"state": "declined"}})

    assert (
        f'<a href="{reverse("plan", args=[7])}">The request</a>' in team.reviewer.web.get(page_of(team, "audit")).text
    )


@pytest.mark.parametrize("language", ["en", "zh-CN"])
def test_every_sentence_can_be_shown_whatever_its_event_holds(team, board, language):
    for key in SENTENCES:
        type, _slash, outcome = key.partition("/")
        note(board, type, {"role": [], "args": 1, "digests": {}, "after": {"outcome": outcome}}, goal_id="no slug")

    shown = team.reviewer.api.client.get("/api/v1/orgs/team/events?limit=500", headers={"Accept-Language": language})

    assert len({each["sentence"] for each in ok(shown)["items"][: len(SENTENCES)]}) == len(SENTENCES)
    assert team.reviewer.web.get(page_of(team, "audit"), headers={"Accept-Language": language}).status_code == 200


def test_the_spreadsheet_has_columns_that_a_person_can_sort(team, board):
    asked_as_in_the_first_release(board, "=cmd " + "😀" * 40_000, by="carol")

    text = exported(team, "csv", board=board.pk)
    table = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))

    assert [row["Type"] for row in table] == ["board.created", "goal.created", "approval.requested", "approval.decided"]
    wanted = {"Who": "carol", "Board": "Board", "Goal": "Ship the wheel", "Outcome": "allowed-once"}
    assert table[-1].items() >= wanted.items()
    assert table[-1]["Command"].startswith("'=cmd 😀")
    assert table[-1]["Link"] == f"http://testserver{page_of(team, 'audit_event', board.pk, 4)}"
    assert max(len(cell.encode("utf-16-le")) // 2 for row in table for cell in row.values()) <= 32_767


def test_an_export_takes_the_filters_as_they_are_typed(team):
    form = team.reviewer.web.get(page_of(team, "audit")).text.split('<form method="get"')[1].split("</form>")[0]

    assert f'formaction="{page_of(team, "audit_export", "csv")}"' in form
