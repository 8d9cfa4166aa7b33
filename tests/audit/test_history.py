import csv
import io
import json
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from cybernetics.access import TERMINAL, Actor
from cybernetics.actions.boards import create_board
from cybernetics.actions.organisations import create_organisation
from cybernetics.audit import export
from cybernetics.models import Chain, Event
from tests.audit.records import body_of, exported, note, page_of, stored_goal, tampering, verified_as_the_manual_says


def listed(team, **filters):
    return [row.event for row in team.reviewer.web.get(page_of(team, "audit"), filters).context["rows"]]


def test_nothing_crosses_between_organisations(team):
    other = create_board(create_organisation("rival", actor=TERMINAL), "Theirs", actor=TERMINAL)
    goal, web = stored_goal(other), team.admin.web
    event = note(other, "secret.plan", goal_id=goal.pk)

    for path in (page_of(team, "audit"), page_of(team, "audit_export", "csv")):
        assert [web.get(path, given).status_code for given in ({"board": other.pk}, {"goal": goal.pk})] == [422, 422]
    assert web.get(page_of(team, "audit"), {"before": event.pk}).status_code == 404
    assert web.get(page_of(team, "audit_event", other.pk, event.seq)).status_code == 404
    assert "secret.plan" not in web.get(page_of(team, "audit")).text + exported(team)


def test_the_page_and_the_export_filter_alike(team, board):
    goal = stored_goal(board)
    old = note(board, "goal.met", goal_id=goal.pk)
    confirmed = note(board, "goal.confirmed", actor=Actor("person", "checker"), goal_id=goal.pk)
    with tampering():
        Event.objects.filter(pk=old.pk).update(at=datetime(2020, 3, 1, 23, 59, 59, 999000, UTC))

    for filters, expected in [
        ({"goal": goal.pk}, [confirmed, old]),
        ({"board": board.pk}, [confirmed, board.events.get(seq=1), old]),
        ({"actor": "checker"}, [confirmed]),
        ({"type": "goal.met", "board": board.pk}, [old]),
        ({"since": "2020-03-01", "until": "2020-03-01"}, [old]),
        ({"since": "2020-03-02", "goal": goal.pk}, [confirmed]),
        ({"until": "2020-02-29"}, []),
    ]:
        assert listed(team, **filters) == expected
        rows = map(json.loads, exported(team, **filters).splitlines())
        assert {row["hash"] for row in rows if row["record"] == "event"} == {event.hash for event in expected}


@pytest.mark.parametrize(
    "given",
    [
        "since=soon",
        "until=9999-12-31",
        "since=2021-01-02&until=2021-01-01",
        "actor=%00",
        "before=²",
        "before=" + "9" * 30,
    ],
)
def test_a_wrong_filter_is_refused(team, given):
    assert team.reviewer.web.get(f"{page_of(team, 'audit')}?{given}").status_code == (404 if "before" in given else 422)


def test_paging_misses_nothing_and_its_queries_do_not_grow(team, board):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            listed(team)
        return len(captured)

    assert listed(team), "this first load also signs the reviewer in"
    few = queries()
    for number in range(110):
        note(board, f"kind.{number}")
    with tampering():
        Event.objects.update(at=datetime(2020, 1, 1, tzinfo=UTC))

    seen = listed(team)
    while older := listed(team, before=seen[-1].pk):
        seen += older

    assert seen == list(team.organisation.events.order_by("-id"))
    assert queries() == few


def test_an_event_shows_before_and_after_as_text(team, board):
    event = note(board, data={"why": "<i>so</i>", "before": {"title": "<b>old</b>"}, "after": {"title": "new", "n": 0}})
    address = page_of(team, "audit_event", board.pk, event.seq)

    page, history = team.reviewer.web.get(address), team.reviewer.web.get(page_of(team, "audit")).text

    assert page.context["row"].details == [
        "“Title” changed from <b>old</b> to new.",
        "“N” changed from not set to 0.",
        "Why: <i>so</i>.",
    ]
    assert "Matches its hash" in page.text
    assert address in history
    assert "<b>old" not in page.text + history
    assert "<i>so" not in page.text + history


def test_an_export_verifies_outside_and_shows_tampering(team, board, monkeypatch):
    monkeypatch.setattr(export, "BATCH", 2)
    for text in ("目标\u2028", "a\r\nb", 1e-7):
        note(board, data={"text": text}, actor=team.agent.actor)
    text = exported(team)
    lines = text.splitlines(keepends=True)

    assert Chain.objects.get(pk=board.pk).head in verified_as_the_manual_says(text).stdout
    assert verified_as_the_manual_says(text).returncode == 0
    assert "altered" in verified_as_the_manual_says(text.replace("1e-07", "2")).stderr
    assert "shortened" in verified_as_the_manual_says("".join(lines[:-2] + lines[-1:])).stderr
    assert "cut short" in verified_as_the_manual_says("".join(lines[:-1])).stderr


def test_an_export_is_streamed_and_ends_at_the_heads_it_states(team, board):
    response = team.reviewer.web.get(page_of(team, "audit_export", "jsonl"))
    note(board, "too.late")

    text = body_of(response)

    assert response.is_async
    assert "too.late" not in text
    assert verified_as_the_manual_says(text).returncode == 0


def test_no_cell_is_a_formula_and_the_escape_can_be_undone(team, board):
    names = ("=1+1", "+1", "-1", "@sum", "\t=1", " =1", "＝1", "'quoted", 'a",=1')
    for name in names:
        note(board, actor=Actor("agent", name), data={"text": "=1\n=2"})

    table = list(csv.DictReader(io.StringIO(exported(team, "csv").removeprefix("\ufeff"))))

    assert not [cell for row in table for cell in row.values() if cell.lstrip().startswith(tuple("=+-@＝"))]
    assert [row["Who"].removeprefix("'") for row in table if row["Board"]][-len(names) :] == list(names)
