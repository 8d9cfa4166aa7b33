from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.jobs.prepared import insert, prepared, update
from cybernetics.models import Board
from goals.models import AgentRun, Step


@prepared
def titled(organisation_id, title):
    return Board.objects.filter(title=title, organisation=organisation_id).select_related("organisation")


def test_each_call_has_its_own_arguments_and_reads_the_database_again(team):
    organisation, title = team.organisation, "100% 'quoted' %s"
    assert titled(organisation.pk, title) == []
    board = create_board(organisation, title, actor=TERMINAL)
    [found] = titled(organisation.pk, title)
    assert (found, found.created_at, found.standing_checks) == (board, board.created_at, [])
    assert found.organisation.slug == "team"
    assert titled(organisation.pk, "Another") == titled(organisation.pk + 1, title) == []


def test_threads_share_a_query_without_mixing_their_rows(team):
    boards = [create_board(team.organisation, f"Board {number}", actor=TERMINAL) for number in range(4)]

    def found_for(board):
        found = {row for _ in range(50) for row in titled(team.organisation.pk, board.title)}
        connection.close()
        return found

    with ThreadPoolExecutor(len(boards)) as threads:
        assert list(threads.map(found_for, boards)) == [{board} for board in boards]


def test_rows_inserted_together_get_their_own_keys_and_read_back_whole(board):
    run = insert(AgentRun(board=board, agent="session"))
    steps = [Step(run=run, kind="user", data={"text": f"{number}% 'of' %s 目标"}) for number in range(3)]
    insert(*steps)
    stored = [(step.pk, step.data, step.at) for step in run.steps.all()]
    assert stored == [(step.pk, step.data, step.at) for step in steps]
    assert AgentRun.objects.filter(output__isnull=True).get() == run


def test_an_update_stores_only_what_it_names_and_only_where_its_condition_holds(board):
    board.title, board.standing_checks = "Renamed", ["true"]
    assert not update(board, "standing_checks", title="Renamed")
    assert update(board, "standing_checks", title="Board")
    assert Board.objects.values_list("title", "standing_checks").get() == ("Board", ["true"])
    assert update(board)
    assert Board.objects.get().title == "Renamed"
