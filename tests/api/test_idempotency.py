import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.db.models import F

from cybernetics.access import TERMINAL
from cybernetics.actions.redaction import redact
from cybernetics.models import Board, KeyedRequest
from cybernetics.web import idempotency
from goals.api.urls import api
from tests.support.installation import eventually

KEY = {"Idempotency-Key": "one"}
GOAL = {"title": "Goal", "objective": "Do it."}


def create(person, title="Board", headers=KEY):
    return person.api.post("/boards", title=title, headers=headers)


def test_the_same_request_is_carried_out_once_and_gets_the_same_reply(team):
    first, second = create(team.member), create(team.member)
    assert (second.status_code, second.content) == (200, first.content)
    assert [each.get("Idempotent-Replayed") for each in (first, second)] == [None, "true"]
    assert Board.objects.count() == 1


def test_a_key_belongs_to_its_token(team):
    assert len({create(person).json()["id"] for person in (team.member, team.colleague, team.outsider)}) == 3
    assert team.operator.api.post("/boards", title="Board", headers=KEY).status_code == 401


def test_another_body_or_route_is_refused(team, board):
    create(team.member)
    elsewhere = team.member.api.post(f"/boards/{board.pk}/messages", title="Board", headers=KEY)
    for refused in (create(team.member, "Another"), elsewhere):
        assert (refused.status_code, "different request" in refused.json()["detail"]) == (422, True)
    assert Board.objects.count() == 2


@pytest.mark.parametrize("key", ["", "k" * 256])
def test_a_key_of_the_wrong_length_is_refused(team, key):
    assert create(team.member, headers={"Idempotency-Key": key}).status_code == 422
    assert not Board.objects.exists()


def test_a_refusal_leaves_the_key_unused(team, settings):
    assert create(team.reviewer).status_code == 403
    assert create(team.member, " ").status_code == 422
    assert create(team.member, "x" * settings.DATA_UPLOAD_MAX_MEMORY_SIZE).status_code == 413
    assert not KeyedRequest.objects.exists()
    assert create(team.member).status_code == 200
    assert list((settings.HOME / "requests").iterdir()) == []


def test_a_request_in_flight_refuses_its_double(team, board, model, work):
    def one_round():
        try:
            return team.member.api.post(f"/boards/{board.pk}/tool", GOAL | {"waitSeconds": 60}, headers=KEY)
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(one_round)
        eventually(board.rounds.exists)
        double = one_round()
        work()
    assert (double.status_code, "in progress" in double.json()["detail"]) == (409, True)
    assert one_round().json() == first.result().json()
    assert board.goals.count() == 1


def test_of_many_at_once_only_one_is_carried_out(team):
    barrier = threading.Barrier(6)

    def send(_number):
        barrier.wait()
        try:
            return create(team.member).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(send, range(6))) - {409} == {200}
    assert Board.objects.count() == 1


@pytest.mark.parametrize(
    ("failing", "status"), [("cybernetics.actions.boards.record", 200), ("goals.api.boards.board_detail", 409)]
)
def test_after_a_crash_it_runs_again_only_if_it_had_changed_nothing(team, monkeypatch, failing, status):
    team.member.api.client.raise_request_exception = False
    with monkeypatch.context() as patch:
        patch.setattr(failing, None)
        crashed = create(team.member)
    assert (crashed.status_code, list(crashed.json())) == (500, ["detail"])
    assert create(team.member).status_code == status
    assert Board.objects.count() == 1


def test_a_key_expires(team):
    create(team.member)
    create(team.colleague)
    KeyedRequest.objects.update(created_at=F("created_at") - idempotency.KEPT)
    again = create(team.member, "Another")
    idempotency.sweep()
    assert KeyedRequest.objects.count() == 1
    assert create(team.member, "Another").json() == again.json()


def test_an_upload_is_known_by_its_parts(team, board):
    def upload(content):
        files = {"files": SimpleUploadedFile("notes.txt", content)}
        return team.member.api.client.post(f"/api/v1/boards/{board.pk}/files", files, headers=KEY)

    assert upload(b"one").json() == {"items": ["notes.txt"]}
    assert upload(b"one")["Idempotent-Replayed"] == "true"
    assert upload(b"two").status_code == 422
    assert (board.workspace / "notes.txt").read_bytes() == b"one"


def test_a_redaction_reaches_a_stored_reply(team):
    create(team.member, "leaked-password")
    redact(team.organisation, "leaked-password", actor=TERMINAL)
    assert create(team.member, "leaked-password").json()["title"] == "[redacted]"


def test_every_post_honours_the_key_and_says_so(team):
    create(team.admin)
    posts = {path: each["post"] for path, each in api.get_openapi_schema()["paths"].items() if "post" in each}
    for path, operation in posts.items():
        assert [each["name"] for each in operation["parameters"]].count("Idempotency-Key") == 1
        address = path.format(id=1, goalId=1, round=1, index=1).removeprefix("/api/v1")
        assert "different request" in team.admin.api.post(address, headers=KEY).json()["detail"], path
