import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection

from cybernetics.audit.verify import Break, first_break
from cybernetics.models import Chain, Event
from goals.models import Goal, Revision, Round
from relay.models import RelayDecision
from tests.audit.records import note, page_of, stored_goal, stored_round, tampering

FROZEN = {
    Event: (note, "type"),
    Goal: (stored_goal, "objective"),
    Round: (lambda board: stored_round(stored_goal(board)), "subgoal"),
    Revision: (
        lambda board: Revision.objects.create(previous=stored_goal(board), successor=stored_goal(board)),
        "reason",
    ),
    RelayDecision: (lambda board: RelayDecision.objects.create(board=board, elapsed_ms=1), "outcome"),
}


@pytest.fixture
def events(board):
    for number in range(5):
        note(board, data={"number": number})
    return Event.objects.filter(chain=board.chain_id)


def test_every_frozen_kind_is_tested_here():
    assert {model for model in apps.get_models() if hasattr(model, "frozen") and not model._meta.proxy} == set(FROZEN)


@pytest.mark.parametrize("model", FROZEN)
def test_the_database_refuses_to_change_or_delete(board, model):
    make, column = FROZEN[model]
    row, table = make(board), model._meta.db_table

    for statement in (f"UPDATE {table} SET {column} = 'other' WHERE id = %s", f"DELETE FROM {table} WHERE id = %s"):
        with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
            cursor.execute(statement, [row.pk])


@pytest.mark.parametrize("change", [{"title": "x"}, {"first_brief": "x"}, {"checks": ["true"]}, {"protect": ["*"]}])
def test_a_goals_fixed_fields_are_frozen_and_the_rest_is_not(board, change):
    goal = stored_goal(board)
    stored_round(goal, state="suspended")

    assert Goal.objects.update(subgoal="next") == Round.objects.update(subgoal="next") == 1
    with pytest.raises(IntegrityError, match="append-only"):
        Goal.objects.update(**change)


def test_whole_chains_verify(events, capsys):
    call_command("audit", "verify")

    assert f"whole ({Event.objects.count()} events)" in capsys.readouterr().out


@pytest.mark.parametrize(
    "column", ["payload", "type", "actor_name", "actor_token", "goal_id", "salt", "digest", "hash"]
)
def test_verify_names_the_first_altered_event(board, events, column, capsys):
    with tampering():
        events.filter(seq__in=[3, 5]).update(**{column: "forged"})

    with pytest.raises(CommandError, match="1 of"):
        call_command("audit", "verify")
    assert f"{board.pk} ({board}): event 3 is altered" in capsys.readouterr().out


@pytest.mark.parametrize(("gone", "first"), [({"seq": 1}, 1), ({"seq__in": [3, 5]}, 3), ({"seq__gte": 5}, 5), ({}, 1)])
def test_verify_names_the_first_missing_event(board, events, gone, first):
    with tampering():
        events.filter(**gone).delete()

    assert first_break(Chain.objects.get(pk=board.pk)) == Break(first, "missing")


def test_verify_finds_a_chain_shortened_along_with_its_length(board, events):
    with tampering():
        events.filter(seq__gt=4).delete()
    Chain.objects.filter(pk=board.pk).update(length=4)

    assert first_break(Chain.objects.get(pk=board.pk)) == Break(4, "not the recorded head")


def test_the_pages_show_a_broken_chain(team, board, events):
    web, chains = team.reviewer.web, page_of(team, "audit_chains")
    assert web.post(chains).text.count(">Whole<") == 2
    with tampering():
        events.filter(seq=3).update(payload="not JSON")
        events.filter(seq=6).delete()

    assert "Head does not match" in web.get(page_of(team, "audit"), {"board": board.pk}).text
    assert "is altered" not in web.get(chains).text, "loading the page reads no whole chain"
    assert "Event 3 is altered" in web.post(chains, {"chain": board.pk}).text
    assert "Does not match its hash" in web.get(page_of(team, "audit_event", board.pk, 3)).text
