import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from gate.proof.engine import Command
from gate.proof.running import Haste, Run
from gate.slots import Turns, despite_load

HOLDER = """
import sys
from pathlib import Path
from django.conf import settings
settings.configure(HOME=Path(sys.argv[1]), CHECK_SLOTS=2)
from gate.slots import Turns
with Turns(1, 1).slot(print, alone=True):
    input("held\\n")
"""


class HasToWait(Exception):
    pass


def give_up():
    raise HasToWait


@pytest.fixture
def takes(settings, tmp_path, monkeypatch):
    """Says whether the work gets a slot now. If so it keeps that until `takes.end()`, and if not it stays in line."""
    settings.HOME, settings.CHECK_SLOTS = tmp_path, 2
    monkeypatch.setattr("gate.slots.KEPT_SECONDS", 600)
    monkeypatch.setattr("os.getloadavg", lambda: (0, 0, 0))

    def takes(work, **kind):
        with suppress(HasToWait):
            held.enter_context(work.slot(give_up, **kind))
            return True
        return False

    with ExitStack() as held:
        takes.end = held.close
        yield takes


def works(count, organisation=1):
    return [Turns(10 * organisation + since, organisation) for since in range(count)]


def lined_up(takes, *waiting):
    blocker = Turns(0, 0)
    assert takes(blocker, alone=True)
    assert not any(takes(work, **kind) for work, kind in waiting)
    takes.end()
    blocker.leave()


def test_the_oldest_go_first_and_keep_their_slots_from_run_to_run(takes):
    first, second, third = works(3)
    lined_up(takes, (third, {}), (second, {}), (first, {}))
    for _run in range(2):
        assert [takes(third), takes(second), takes(first)] == [False, True, True]
        takes.end()
    first.leave()
    assert takes(third)


def test_one_organisations_backlog_does_not_hold_up_another(takes):
    first, second, late = *works(2), *works(1, organisation=2)
    lined_up(takes, (first, {}), (second, {}), (late, {}))
    assert [takes(first), takes(second), takes(late)] == [True, False, True]


def test_maps_give_way_to_verdicts_but_for_one_slot_of_the_oldest(takes):
    first, second, third = works(3)
    lined_up(takes, (first, {"is_map": True}), (second, {"is_map": True}), (third, {}))
    assert [takes(second, is_map=True), takes(first, is_map=True), takes(first, is_map=True)] == [False, True, False]
    assert first.free_slots() == 0
    assert takes(third)


def test_the_only_slot_goes_to_a_verdict(takes, settings):
    settings.CHECK_SLOTS = 1
    first, second = works(2)
    lined_up(takes, (first, {"is_map": True}), (second, {}))
    assert [takes(first, is_map=True), takes(second)] == [False, True]


def test_nobody_walks_past_a_run_that_waits_to_be_alone(takes):
    first, second, third = works(3)
    assert [takes(second), takes(first, alone=True), takes(third)] == [True, False, False]
    takes.end()
    assert [takes(first, alone=True), takes(second)] == [True, False]


def test_a_crash_frees_its_slots_and_its_place(takes, tmp_path, monkeypatch):
    dead, also_dead, work = works(3)
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], stdin=-1, stdout=-1) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert not any(map(takes, (dead, also_dead, work)))
        holder.kill()
    monkeypatch.setattr("gate.slots.KEPT_SECONDS", 0)
    assert takes(work, alone=True)


def test_the_clock_stands_still_while_it_waits(takes, monkeypatch):
    now = [0]
    monkeypatch.setattr("gate.slots.time", type("Time", (), {"monotonic": lambda: now[0], "time": int, "sleep": id}))
    holder, work = works(2)
    assert takes(holder, alone=True)

    def an_hour_later():
        now[0] += 3600
        takes.end()
        holder.leave()

    with work.slot(an_hour_later):
        now[0] += 5
    assert work.clock() == 5


@pytest.mark.parametrize(
    ("failure", "command", "is_in_doubt"),
    [
        (Run(1, "E   Failed: Timeout (>2.0s) from pytest-timeout."), Command("c"), True),
        (Run(1, "subprocess.TimeoutExpired: Command 'x' timed out after 2 seconds"), Command("c"), True),
        (Run(1, "thrown: Exceeded timeout of 5000 ms for a test."), Command("c"), True),
        (Run(124, ""), Command("c"), True),
        (Run(None, "", timed_out=True), Command("c"), True),
        (Run(1, "assert 1 == 2"), Command("c", has_passed=True), True),
        (Run(1, "plugins: timeout-2.4.0\ntimeout: 2.0s\ntest_timeout PASSED\nassert 1 == 2"), Command("c"), False),
        (Run(None, "", timed_out=True), Command("c", haste=Haste(seconds=3)), False),
    ],
)
@pytest.mark.parametrize("has_company", [True, False])
def test_only_a_failure_that_load_may_explain_runs_again_alone(takes, failure, command, is_in_doubt, has_company):
    (work, other), runs = works(2), []

    def check():
        runs.append(takes(other) if has_company else False)
        takes.end()
        return failure if len(runs) == 1 else Run(0, "")

    run = despite_load(check, lambda **kind: work.slot(give_up, **kind), command)
    assert (run.exit_code == 0, runs[1:]) == ((True, [False]) if is_in_doubt and has_company else (False, []))


def test_a_timeout_is_in_doubt_too_when_other_programs_keep_the_machine_busy(takes, monkeypatch, settings):
    monkeypatch.setattr("os.getloadavg", lambda: (settings.CORES + 1, 0, 0))
    runs, [work] = iter([Run(1, "TimeoutError"), Run(0, "")]), works(1)
    assert despite_load(runs.__next__, lambda **kind: work.slot(give_up, **kind), Command("c")).exit_code == 0


def test_a_crowd_never_holds_more_than_there_are(takes, monkeypatch):
    monkeypatch.setattr("gate.slots.POLL_SECONDS", 0.002)
    inside = []

    def run(work):
        seen = []
        for size in (1, 2, 1):
            with work.slot(lambda: None, alone=size == 2):
                inside.append(size)
                time.sleep(0.002)
                seen.append(sum(inside))
                inside.remove(size)
        work.leave()
        return max(seen)

    with ThreadPoolExecutor(8) as threads:
        assert max(threads.map(run, works(8))) == 2
