from datetime import UTC, datetime

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from cybernetics.access import TERMINAL, Actor
from cybernetics.actions.boards import create_board, set_privacy
from cybernetics.actions.organisations import create_organisation
from gate.proof.results import Harness
from goals.models import AgentRun, Delivery, Goal
from tests.audit.records import note, page_of, stored_goal, stored_round
from tests.support.driving import ok, refused

JANUARY = datetime(2024, 1, 31, 1, tzinfo=UTC)
FIGURES = ("started", "metInRoundOne", "merged", "sentBack", "changedTests", "usd", "usdPerMerged")


def usage(person, **query):
    return ok(person.api.get("/orgs/team/usage", **query))


def worked_on(goal, model, usd, outside="", met=False, **round_fields):
    """The verifier, on a model of its own, costs a dollar more."""
    round = stored_round(goal, verdict={"met": met}, **round_fields)
    for fields in ({"agent": "task", "model": model, "outside": outside, "usd": usd}, {"agent": "verify", "usd": 1}):
        AgentRun.objects.create(board=goal.board, round=round, started_at=JANUARY, **{"model": "own/judge", **fields})
    return goal


def test_goals_and_costs_are_counted_by_board_agent_and_model_in_as_many_queries(team, board):
    def figures(by):
        year = usage(team.member, year=2024, by=by)["periods"][0]
        return {row["name"]: tuple(row[name] for name in FIGURES) for row in (*year["rows"], year["total"])}

    def started(board, **fields):
        return stored_goal(board, created_at=JANUARY, **fields)

    second = create_board(team.organisation, "Second", actor=team.admin.actor)
    note(board, "goal.merged", goal_id=worked_on(started(board), "own/big", 3, met=True).pk)
    with CaptureQueriesContext(connection) as few:
        figures("model")
    few = len(few)
    caught = worked_on(started(board), "own/small", 1, "coder", harness=Harness(needs_permission=True).model_dump())
    revision = Goal.objects.create(board=board, lineage=caught.lineage, parent=caught, created_at=JANUARY)
    worked_on(revision, "own/big", 2, met=True)
    for type in ("goal.sent_back", "goal.sent_back", "delivery.merged"):
        note(board, type, goal_id=revision.pk)
    confirmed = {"confirmed_at": JANUARY, "changed_files": True}
    worked_on(started(second, **confirmed), "own/big", 5, met=True)  # in place, as earlier releases worked
    unmerged = worked_on(started(second, **confirmed), "own/big", 7, met=True)
    Delivery.objects.create(board=second, lineage=unmerged.lineage, state="open")
    note(second, "feedback.received", actor=Actor("forge", "carol"), goal_id=unmerged.pk)
    started(second, imported=True)
    AgentRun.objects.create(board=second, agent="session", usd=1, started_at=JANUARY)

    total, small = (4, 3, 3, 2, 1, 24, 8), (1, 0, 1, 1, 1, 5, 5)
    big, rest = (3, 3, 2, 1, 0, 18, 9), {"The conversation, and goals not begun": (0, 0, 0, 0, 0, 1, None), "": total}
    assert figures("board") == {"Board": (2, 1, 2, 1, 1, 9, 4.5), "Second": (2, 2, 1, 1, 0, 15, 15), "": total}
    assert figures("agent") == {"Built-in": big, "coder": small, **rest}
    with CaptureQueriesContext(connection) as many:
        assert figures("model") == {"own/big": big, "own/small": small, **rest}
    assert len(many) == few
    page = team.member.web.get(page_of(team, "usage"), {"year": 2024, "by": "model"})
    assert page.context["report"].model_dump(mode="json") == usage(team.member, year=2024, by="model")


def test_months_are_the_servers_and_their_rounded_rows_add_up(team, board, settings):
    settings.TIME_ZONE = "Asia/Shanghai"
    boards = [board, *(create_board(team.organisation, title, actor=team.admin.actor) for title in "AB")]
    rival = create_board(create_organisation("rival", actor=TERMINAL), "Theirs", actor=TERMINAL)
    for where, hour, usd in [*((each, 1, 1.004) for each in boards), (board, 20, 8.0), (rival, 1, 16.0)]:
        AgentRun.objects.create(
            board=where, agent="session", usd=usd, seconds=40, started_at=JANUARY.replace(hour=hour)
        )

    year, february, january = usage(team.member, year=2024)["periods"]

    totals = [(each["month"], each["total"]["usd"], each["total"]["minutes"]) for each in (year, february, january)]
    assert totals == [(None, 11.01, 3), ("2024-02-01", 8, 1), ("2024-01-01", 3.01, 2)]
    assert sorted(row["usd"] for row in january["rows"]) == [1, 1, 1.01]
    assert sorted(row["minutes"] for row in january["rows"]) == [0, 1, 1]
    path, people = page_of(team, "usage"), (team.admin, team.reviewer, team.outsider)
    assert [person.web.get(path).status_code for person in people] == [200, 200, 404]
    assert team.member.web.get(path, {"year": "0"}).status_code == 422
    assert "board, agent or model" in refused(team.member.api.get("/orgs/team/usage", by="person"), 422)


def test_a_budget_that_a_private_board_spent_is_spent_for_all_and_tells_no_more(team, board, configure):
    configure(monthlyBudgetUsd=10, monthlyBudgetTokens=1000)
    set_privacy(board, private=True, members=[], actor=team.admin.actor)
    AgentRun.objects.create(board=board, agent="session", model="own/hush", usd=12.34, started_at=timezone.now())

    page = team.member.web.get(page_of(team, "usage"), {"by": "model"}).text

    assert usage(team.member)["budgets"] == [
        {"unit": "tokens", "limit": 1000, "used": None, "isSpent": False},
        {"unit": "usd", "limit": 10, "used": None, "isSpent": True},
    ]
    assert ("Used up" in page, "12.34" in page) == (True, False)
    seen = usage(team.admin)
    assert seen["budgets"][1]["used"] == seen["periods"][1]["total"]["usd"] == 12.34
