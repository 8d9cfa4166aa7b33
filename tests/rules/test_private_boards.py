"""What the walks of every route and action do not show: changing the list, and what was open when it changed."""

import pytest
from asgiref.sync import sync_to_async as run
from django.urls import reverse

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import members_of, set_privacy
from cybernetics.actions.members import add_member, remove_member, set_role
from cybernetics.actions.organisations import create_organisation
from cybernetics.models import Role
from goals import tool
from goals.exchange.exporting import export_board
from goals.exchange.importing import import_folder
from goals.projections import inbox
from relay import presence
from tests.pages.test_sockets import REFUSED, WAIT, on_a_loop, only_hurried_beats, watching  # noqa: F401
from tests.support.driving import ok, refused


def sees(person, board):
    return person.web.get(reverse("board", args=[board.pk])).status_code == 200


def test_an_admin_says_who_is_on_it(team):
    made = ok(team.admin.api.post("/boards", title="Payroll", private=True, members=["member", "agent", "member"]))
    path = f"/boards/{made['id']}"
    assert (made["private"], made["members"]) == (True, ["agent", "member"])
    assert ok(team.member.api.get("/boards"))["items"][0]["members"] == ["agent", "member"]
    assert ok(team.colleague.api.get("/boards")) == {"items": [], "count": 0}
    refused(team.member.api.patch(path, members=["member", "colleague"]), 403)
    assert "“outsider”" in refused(team.admin.api.patch(path, title="New", members=["outsider"]), 422)

    changed = ok(team.admin.api.patch(path, members=["colleague"]))
    assert (changed["title"], changed["private"], changed["members"]) == ("Payroll", True, ["colleague"])
    refused(team.member.api.get(path), 404)
    assert ok(team.colleague.api.get(f"{path}/events"))["items"][-1]["data"] == {
        "before": {"private": True, "members": ["agent", "member"]},
        "after": {"private": True, "members": ["colleague"]},
    }
    ok(team.admin.api.patch(path, private=False))
    ok(team.member.api.get(path))


def test_an_old_page_puts_back_nobody_whom_a_colleague_took_off(team, board):
    set_privacy(board, actor=team.admin.actor, private=True, members=[])
    old_page = {"private": "on", "was_private": "on", "listed": ["member"], "members": ["member", "colleague"]}
    team.admin.web.post(reverse("board_access", args=[board.pk]), old_page)
    assert members_of(board) == ["colleague"]


def test_leaving_the_organisation_ends_a_listing_for_good(team, board, unlisted):
    assert sees(team.member, board)
    remove_member(team.organisation, team.member.user.pk, actor=team.admin.actor)
    add_member(team.organisation, "member", Role.MEMBER, actor=TERMINAL)
    assert not sees(team.member, board)


def test_nothing_of_it_waits_or_counts_for_others(scene, team, unlisted):
    stranger = unlisted["unlisted"]
    waiting = [inbox.waiting_count(inbox.boards_deciding(each.user)) for each in (team.member, stranger)]
    assert waiting[0] > waiting[1] == 0
    usage = [ok(each.api.get("/orgs/team/usage"))["periods"][0]["total"]["tokens"] for each in (team.member, stranger)]
    assert usage[0] > usage[1] == 0
    presence.seen("a page left open", scene.board, stranger.user)
    assert not presence.someone_can_answer(scene.board, needs_operator=False)
    presence.seen("another", scene.board, team.member.user)
    assert presence.someone_can_answer(scene.board, needs_operator=False)


def test_no_reply_is_replayed_to_someone_who_was_taken_off(team, model):
    def send(path, body):
        return team.member.api.post(path, body, headers={"Idempotency-Key": str(len(str(body)))})

    path = f"/boards/{ok(send('/boards', {'title': 'Mine'}))['id']}"
    calls = [(f"{path}/tool", {"action": "start", "title": "Pay"}), (f"{path}/tool", {"action": "list"})]
    for call in calls:
        assert ok(send(*call)) == ok(send(*call))
    ok(team.admin.api.patch(path, private=True))
    for call in [*calls, ("/boards", {"title": "Mine"})]:
        refused(send(*call), 404)


def test_a_wait_gives_nothing_to_someone_who_was_taken_off_meanwhile(team, board, unlisted, member, monkeypatch):
    monkeypatch.setattr(tool.live, "wait_until", lambda *_: set_privacy(board, actor=team.admin.actor, members=[]))
    refused(member.tool("round", title="Pay", waitSeconds=5), 404)


@pytest.mark.parametrize("loss", ["made private", "taken off", "demoted"])
@on_a_loop
async def test_losing_the_board_closes_the_socket(team, board, loss):
    admin, user = team.admin.actor, team.member.user.pk
    await run(set_privacy)(
        board, actor=admin, private=loss != "made private", members=["member"] * (loss == "taken off")
    )
    if loss == "demoted":
        await run(set_role)(team.organisation, user, Role.ADMIN, actor=admin)
    async with watching(team.member, board) as socket:
        if loss == "demoted":
            await run(set_role)(team.organisation, user, Role.MEMBER, actor=admin)
        else:
            await run(set_privacy)(board, actor=admin, private=True, members=[])
        assert await socket.receive_output(WAIT) == REFUSED


def test_an_exported_board_is_private_where_it_is_imported(board, unlisted, tmp_path):
    export_board(board, tmp_path / "export", actor=TERMINAL)
    [imported] = import_folder(create_organisation("third", actor=TERMINAL), tmp_path / "export", actor=TERMINAL).boards
    assert (imported.private, members_of(imported)) == (True, [])
