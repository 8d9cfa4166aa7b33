import pytest
from django.urls import reverse

from cybernetics.actions.boards import set_control_mode
from cybernetics.errors import Conflict
from goals.actions.archive import archive_board, restore_board
from goals.models import Conversation, WorkspaceChange
from tests.audit.records import stored_goal, stored_round

WORK = {
    "has an open round": lambda board: stored_round(stored_goal(board), state="suspended"),
    "still answering": lambda board: Conversation.objects.create(board=board, state="running"),
    "being changed": lambda board: WorkspaceChange.objects.create(board=board, kind="upload", made_by={}),
}


def test_an_archived_board_is_read_only_until_it_is_restored(team, board):
    stored_round(stored_goal(board))
    path = reverse("board_archive", args=[board.pk])

    for _twice in range(2):
        team.admin.web.post(path, {"do": "archive"})

    with pytest.raises(Conflict, match="archived"):
        set_control_mode(board, True, actor=team.member.actor)
    assert team.member.web.get(reverse("board", args=[board.pk])).status_code == 200
    assert 'value="restore"' in team.admin.web.get(path).text
    team.admin.web.post(path, {"do": "restore"})
    set_control_mode(board, True, actor=team.member.actor)
    types = list(board.events.filter(seq__gt=1).order_by("seq").values_list("type", flat=True))
    assert types == ["board.archived", "board.restored", "board.control_mode_changed"]
    with pytest.raises(Conflict, match="not archived"):
        restore_board(board, actor=team.admin.actor)


@pytest.mark.parametrize("cause", WORK)
def test_a_board_with_open_work_is_not_archived(team, board, cause):
    WORK[cause](board)

    with pytest.raises(Conflict, match=cause):
        archive_board(board, actor=team.admin.actor)
    assert cause in team.admin.web.get(reverse("board_archive", args=[board.pk])).text


def test_only_an_admin_archives_and_restores(team, board):
    path = reverse("board_archive", args=[board.pk])

    for person, status in [(team.member, 403), (team.reviewer, 403), (team.outsider, 404)]:
        replies = [person.web.get(path), *(person.web.post(path, {"do": do}) for do in ("archive", "restore"))]
        assert [reply.status_code for reply in replies] == [status] * 3
