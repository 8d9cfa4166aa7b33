"""A page's cost does not grow with its board."""

import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from goals.lookups import focus_of
from goals.projections.board_view import GOALS, MESSAGES
from tests.pages.crowd import crowd


def queries(client, address, headers):
    with CaptureQueriesContext(connection) as captured:
        assert client.get(address, headers=headers).status_code == 200
    return len(captured)


def listed(page):
    return re.findall(r'class="goal-row[^"]*" id="([^"]+)"', page.text)


def messages(page):
    return [int(number) for number in re.findall(r'id="message-(\d+)"', page.text)]


def test_each_page_makes_as_many_queries_for_1000_goals_as_for_10(board, team):
    goal = crowd(board, team.member.user, 10)[0]
    on_board = [f"/boards/{board.pk}/{query}" for query in ("", "?tab=control", "?status=met&q=Goal", "messages/")]
    addresses = ["/", "/inbox/", f"/goals/{goal.pk}/", f"/runs/{board.runs.last().pk}/", *on_board]

    def counts():
        kinds = {"load": {}, "update": {"Live-Since": "0"}}
        return {(each, kind): queries(team.member.web, each, kinds[kind]) for each in addresses for kind in kinds}

    team.member.web.get("/")  # the first visit is stored
    few = counts()
    crowd(board, team.member.user, 990)
    assert counts() == few
    assert "<title>(99+) " in team.member.web.get("/").text


def test_pages_of_goals_follow_the_servers_order_and_miss_none(board, team):
    crowd(board, team.member.user, 2 * GOALS + 3)
    pages = [listed(team.member.web.get(f"/boards/{board.pk}/?page={number}")) for number in (1, 2, 3)]
    assert [len(page) for page in pages] == [GOALS, GOALS, 3]
    assert [goal for page in pages for goal in page] == list(board.goals.values_list("pk", flat=True))


def test_search_and_filters(board, team):
    goals = crowd(board, team.member.user, 10)

    def found(query):
        return [
            goals.index(board.goals.get(pk=pk)) for pk in listed(team.member.web.get(f"/boards/{board.pk}/?{query}"))
        ]

    assert found("status=met") == [6, 1]
    assert found("status=unfinished") == [9, 5, 4, 0]
    assert found("q=objective+7") == [7]
    assert found(f"q={goals[3].pk}") == [3]
    assert found("q=%25") == found("depth=quick") == []


def test_the_conversation_is_paged_and_an_update_sends_only_what_was_missed(board, team):
    crowd(board, team.member.user, MESSAGES + 5)
    every, web, address = list(board.messages.values_list("pk", flat=True)), team.member.web, f"/boards/{board.pk}/"
    assert messages(web.get(address)) == every[5:]
    assert messages(web.get(f"{address}messages/?before={every[5]}")) == every[:5]

    missed_two = web.get(address, headers={"Live-Since": "0", "Live-After": str(every[-3])})
    assert messages(missed_two) == every[-2:]
    assert 'id="feed" data-continues' in missed_two.text

    missed_many = web.get(address, headers={"Live-Since": "0", "Live-After": str(every[0])})
    assert messages(missed_many) == every[5:]
    assert 'id="feed" data-continues' not in missed_many.text


def test_the_focus_is_found_however_much_was_driven_since(board, team):
    goals = crowd(board, team.member.user, 60)
    assert focus_of(board, team.member.user) == goals[-1]
    board.goals.exclude(pk__in=[goals[0].pk, goals[4].pk]).update(status="confirmed")
    assert focus_of(board, team.member.user) == goals[4]
    assert focus_of(board, team.colleague.user) is None
