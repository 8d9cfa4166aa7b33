import json
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import translation

from cybernetics.access import TERMINAL, Actor
from cybernetics.actions.boards import create_board
from cybernetics.actions.members import create_token
from cybernetics.actions.organisations import create_organisation
from cybernetics.actions.redaction import redact
from cybernetics.audit import index
from cybernetics.models import Board, Chain, SearchEntry
from gate.actions import configure_board
from goals.projections.history import filters
from tests.audit.records import asked_as_in_the_first_release, exported, note, page_of, stored_goal
from tests.support.driving import ok, refused
from tests.support.team import Api

COMMAND = 'rm -rf /srv/Build_42 && pip install -i https://pypi.org/simple "zope 100%" # 清理发布目录'
SECRET = "sk-Zq81xKpw-0042"


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(index, "SWEEP_SECONDS", 600)
    monkeypatch.setattr(filters, "CATCH_UP_SECONDS", 600)


def found(person, q="", **more):
    return ok(person.api.get("/orgs/team/events", q=q, **more))["items"]


def seqs(person, q="", **more):
    return [each["seq"] for each in found(person, q, **more)]


def test_any_piece_of_a_command_finds_who_allowed_it_in_the_first_release(team, board):
    asked, decided = asked_as_in_the_first_release(board, COMMAND, by="Carol")
    note(board, data={"text": "perform the review; 发现 布局"})
    pieces = [
        "rm -rf",
        "pypi.org",
        "RV/build_4",
        "stall",
        '"pip install"',
        "“pip install”",
        "100%",
        '"zope',
        "发布",
        "录",
        "ＰＹＰＩ",
        "&&",
    ]

    for piece in pieces:
        assert seqs(team.reviewer, piece) == [decided.seq, asked.seq], piece
    for absent in [
        "pypi_org",
        "rm%rf",
        '"install pip"',
        "“install pip”",
        "rm -rf absent",
        "布发",
        "' OR 1 --",
        "a:* | (b",
        "\\",
        "NEAR(",
    ]:
        assert seqs(team.reviewer, absent) == [], absent
    assert "leave out words" in team.reviewer.web.get(page_of(team, "audit"), {"q": "who allowed rm?"}).text
    [answer] = found(team.reviewer, "carol pypi.org")
    assert answer["sentence"] == f"Carol approved {COMMAND} once, for “Ship the wheel”."
    assert (answer["command"], answer["requestSeq"], answer["state"]) == (COMMAND, asked.seq, "whole")
    call_command("audit", "verify")


def test_people_and_titles_are_found_in_any_case(team, board):
    _asked, decided = asked_as_in_the_first_release(board, "true", by="Émile")
    mention = note(board, data={"text": "Ask émile"}, actor=Actor("person", "emil"))
    configure_board(board, actor=team.admin.actor, title="Payroll")

    assert seqs(team.reviewer, "ÉMILE") == [mention.seq, decided.seq]
    assert seqs(team.reviewer, actor="éMILE") == seqs(team.reviewer, "émile", actor="ÉMILE") == [decided.seq]
    assert seqs(team.reviewer, "the WHEEL") == seqs(team.reviewer, goal="the WHEEL") == [4, 3, 2]
    assert seqs(team.reviewer, "payroll") == [6, 5, 4, 3, 2, 1]
    assert seqs(team.reviewer, "payroll wheel", type="approval.decided", board=board.pk) == [decided.seq]


def test_the_words_of_the_page_find_what_the_first_release_stored_in_each_language(team, board):
    asked, decided = asked_as_in_the_first_release(board, "true")
    expired = note(board, "approval.decided", {"approvalId": 1, "after": {"outcome": "unavailable"}})
    settings = note(board, "config.changed", {"before": {"hardGate": True}, "after": {"hardGate": False}})

    for words, event in {
        "approved": decided,
        "expired": expired,
        "settings": settings,
        '"asked to run"': asked,
    }.items():
        assert seqs(team.reviewer, words) == [event.seq]
    with translation.override("zh-hans"):
        label = translation.gettext("The gate is on")
    assert not label.isascii()
    assert seqs(team.reviewer, label) == [settings.seq]


def test_an_upgrade_has_every_event_indexed_again(team, board):
    asked_as_in_the_first_release(board, "true")
    index.sweep()
    SearchEntry.objects.update(text="as an earlier release had it")

    import_module("cybernetics.migrations.0010_search_the_sentences").empty_the_index(apps, None)

    assert len(found(team.reviewer, "approved")) == 1


def test_the_goal_filter_gives_no_event_of_another_goal(team, board):
    titles = ("Add tests", "Add tests for rounding", "Round")
    exact, longer, other = (stored_goal(board, title=title).pk for title in titles)
    for goal in (exact, longer, other):
        note(board, data={"text": "Add tests for rounding"}, goal_id=goal)

    for typed, goals in {"add TESTS": {exact}, "for round": {longer}, "tests": {exact, longer}, other: {other}}.items():
        assert {each["goalId"] for each in found(team.reviewer, goal=typed)} == goals
        assert {json.loads(line).get("goalId") for line in exported(team, goal=typed).splitlines()} == {None, *goals}


def test_the_page_and_the_exports_search_alike(team, board):
    events = asked_as_in_the_first_release(board, COMMAND)

    rows = map(json.loads, exported(team, q="pypi.org").splitlines())
    page = team.reviewer.web.get(page_of(team, "audit"), {"q": "pypi.org"})

    assert [row["hash"] for row in rows if row["record"] == "event"] == [event.hash for event in events]
    assert [row.event for row in page.context["rows"]] == list(events[::-1])


def test_paging_through_every_window_misses_nothing(team, board, monkeypatch):
    monkeypatch.setattr(index, "BLOCK", 1)
    monkeypatch.setattr(index, "BATCH", 7)
    monkeypatch.setattr(index, "CHUNK", 4)
    events = [note(board, data={"text": "needle" if number % 3 else "hay"}) for number in range(100)]
    wanted = [event.pk for event in events[::-1] if "needle" in event.payload]

    seen = found(team.reviewer, "needle", limit=9)
    while older := found(team.reviewer, "needle", limit=9, before=seen[-1]["id"]):
        seen += older

    assert [each["id"] for each in seen] == [each["id"] for each in found(team.reviewer, "needle", limit=99)] == wanted


def test_recording_leaves_the_index_to_the_sweep(board):
    with CaptureQueriesContext(connection) as captured:
        event = note(board)
    assert not [query for query in captured if "search" in query["sql"]]

    index.sweep()

    assert "goal.noted" in SearchEntry.objects.get(event=event).text


def test_a_search_says_what_it_could_not_read_yet(team, board, monkeypatch):
    index.sweep()
    note(board, data={"text": "needle"})
    monkeypatch.setattr(filters, "CATCH_UP_SECONDS", -1)

    assert ok(team.reviewer.api.get("/orgs/team/events", q="needle")) == {"items": [], "unindexed": 1}
    assert "not searched yet: 1" in team.reviewer.web.get(page_of(team, "audit"), {"q": "needle"}).text
    assert team.reviewer.web.get(page_of(team, "audit_export", "csv"), {"q": "needle"}).status_code == 409


def test_the_index_forgets_what_is_redacted(team, board):
    asked_as_in_the_first_release(board, f"curl -u {SECRET} example.com", title=f"Use {SECRET}")
    assert len(found(team.reviewer, SECRET)) == 3

    redact(team.organisation, SECRET, actor=TERMINAL)

    assert found(team.reviewer, SECRET) == found(team.reviewer, "81xkp") == []
    assert len(found(team.reviewer, "curl [redacted]")) == 2
    assert not SearchEntry.objects.filter(text__contains="zq81").exists()
    assert list(index.Search(SECRET, {})._candidates([], 2**62)) == []


def test_a_redaction_that_overtakes_the_indexer_wins(team, board, monkeypatch):
    index.sweep()
    note(board, data={"text": SECRET})
    entries = index._entries

    def overtaken(events):
        monkeypatch.setattr(index, "_entries", entries)
        made = entries(events)
        redact(team.organisation, SECRET, actor=TERMINAL)
        return made

    monkeypatch.setattr(index, "_entries", overtaken)
    assert index.catch_up(Chain.objects.filter(pk=board.pk), 60) == 0

    assert (found(team.reviewer, SECRET), len(found(team.reviewer, "[redacted]"))) == ([], 1)


def test_nothing_is_found_in_another_organisation(team, board):
    theirs = create_board(create_organisation("rival", actor=TERMINAL), "Theirs", actor=TERMINAL)
    note(theirs, data={"text": "needle"})
    index.sweep()

    assert found(team.admin, "needle") == found(team.admin, "Theirs") == []


def test_nothing_is_shown_of_a_board_that_the_reader_cannot_see(team, board, monkeypatch):
    monkeypatch.setattr("cybernetics.access.SEE_PRIVATE_BOARDS", ["admin"])
    Board.objects.update(private=True)
    event, web = note(board, data={"text": "needle"}), team.reviewer.web
    assert seqs(team.admin, "needle") == [event.seq]

    assert found(team.reviewer, "needle") == found(team.reviewer, type=event.type) == []
    assert "needle" not in exported(team) + exported(team, "csv")
    assert web.get(page_of(team, "audit_event", board.pk, event.seq)).status_code == 404


def test_a_token_finds_nothing_of_a_hidden_check(team, member):
    hidden = [{"command": "sh quokka.sh", "files": {"quokka.sh": "echo wombat"}}]
    member.run(hiddenChecks=hidden)
    token = Api(create_token(team.reviewer.user.memberships.get(), "agent", actor=TERMINAL))

    everything = token.get("/orgs/team/events", limit=500)

    assert "goal.created" in everything.text
    for word in ("quokka", "wombat"):
        assert (ok(token.get("/orgs/team/events", q=word))["items"], word in everything.text) == ([], False)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"q": "x" * 1001}, "1000 characters"),
        ({"q": " ".join(map(str, range(51)))}, "50 words"),
        ({"q": "\0"}, "Null"),
        ({"board": "absent"}, "board"),
    ],
)
def test_a_wrong_search_is_refused(team, given, cause):
    assert cause in refused(team.reviewer.api.get("/orgs/team/events", **given), 422)
