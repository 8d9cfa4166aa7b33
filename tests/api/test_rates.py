import signal

import pytest
from asgiref.sync import async_to_sync
from channels.testing import HttpCommunicator

from cybernetics.asgi import application
from cybernetics.web import rates
from tests.support.services import Redis


class Clock:
    now = 6015.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(settings, monkeypatch):
    settings.API_RATE = 3
    monkeypatch.setattr(rates, "limiter", rates.Limiter(clock := Clock()))
    return clock


@pytest.fixture
def broker(settings):
    with Redis(durable=False) as running:
        settings.REDIS_URL = running.url
        yield running


def admitted(limiter, tries):
    count = 0
    for _ in range(tries):
        try:
            limiter.admit(1)
            count += 1
        except rates.OverRate:
            pass
    return count


def test_a_token_over_its_rate_waits_for_the_next_minute(team, clock):
    assert [team.member.api.get("/boards").status_code for _ in range(3)] == [200] * 3
    refused = team.member.api.post("/boards", title="Board")
    assert (refused.status_code, refused["Retry-After"]) == (429, "45")
    assert "3 requests a minute" in refused.json()["detail"]
    assert team.colleague.api.get("/boards").json()["count"] == 0
    clock.now += 45
    assert team.member.api.get("/boards").status_code == 200


def test_a_request_with_a_key_counts_once(team, clock):
    replies = [team.member.api.post("/boards", title="Board", headers={"Idempotency-Key": "one"}) for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert replies[-1]["Retry-After"] == "45"


def test_mcp_shares_the_count(team, clock):
    for _ in range(3):
        team.member.api.get("/boards")

    async def call():
        headers = [(b"authorization", f"Bearer {team.member.token}".encode())]
        return await HttpCommunicator(application, "POST", "/mcp", headers=headers).get_response(60)

    reply = async_to_sync(call)()
    assert (reply["status"], dict(reply["headers"])[b"retry-after"]) == (429, b"45")


def test_the_default_leaves_room_for_polling_while_starting_many_goals(settings):
    settings.REDIS_URL = ""
    assert admitted(rates.Limiter(Clock()), 50 * 60 + 1000) == 4000


def test_zero_is_no_limit(clock, settings):
    settings.API_RATE = 0
    assert admitted(rates.limiter, 10) == 10


def test_processes_share_the_count_through_redis(clock, broker):
    assert [admitted(rates.Limiter(clock), 2) for _ in range(3)] == [2, 1, 0]


def test_without_redis_each_process_counts_alone_until_it_is_back(clock, broker, caplog):
    one, other = rates.Limiter(clock), rates.Limiter(clock)
    broker.stop()
    assert [admitted(one, 5), admitted(other, 5)] == [3, 3]
    assert caplog.text.count("Redis does not answer") == 2
    broker.start()
    clock.now += 60
    assert [admitted(one, 2), admitted(other, 2)] == [2, 1]


def test_a_frozen_redis_holds_no_request_for_good(clock, broker, monkeypatch):
    monkeypatch.setattr(rates, "REDIS_SECONDS", 0.05)
    broker.process.send_signal(signal.SIGSTOP)
    try:
        assert admitted(rates.limiter, 5) == 3
    finally:
        broker.process.send_signal(signal.SIGCONT)
