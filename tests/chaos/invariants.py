"""What has to be true afterwards. Each invariant yields its breaches."""

import re
from collections import Counter
from contextlib import suppress
from subprocess import TimeoutExpired

from tests.chaos.agents import FAULTS, UNKNOWN
from tests.chaos.cluster import BUSY
from tests.chaos.people import CAP
from tests.chaos.plans import PLANNED, no_planned_goal_starts_twice_early_or_never
from tests.chaos.routines import each_routine_fires_once_and_not_early

TAKEOVER_SECONDS = 30
MARK = re.compile(r"mark-\w+")
EXPIRED = "SELECT count(*) FROM cybernetics_event WHERE type = 'round.lease_expired'"
RESULTS = "SELECT data->>'content' FROM goals_step WHERE kind = 'result'"


def no_goal_is_lost(cluster, people, faults):
    goals = {goal: rest for goal, *rest in cluster.rows("SELECT id, status, pause_note FROM goals_goal")}
    yield from (f"{goal} is gone" for goal in people.goals.difference(goals))
    planned = cluster.values(PLANNED)
    for goal, (status, note) in goals.items():
        if status != ("cancelled" if goal in people.cancelled else "confirmed" if goal in planned else "met"):
            yield f"{goal} is {status}. {note}"


def every_message_is_read_and_answered_once(cluster, people, faults):
    read = cluster.values("SELECT data->>'text' FROM goals_step WHERE kind = 'user'")
    said = cluster.values("SELECT text FROM goals_message WHERE kind = 'agent'")
    for verb, texts in (("read", read), ("answered", said)):
        times = Counter(re.findall(r"note-\d+", " ".join(texts)))
        yield from (f"{note} was {verb} {times[note]} times" for note in people.notes if times[note] != 1)
    yield from cluster.values("SELECT text FROM goals_message WHERE kind = 'error'")
    yield from cluster.values("SELECT 'unread: ' || text FROM goals_message WHERE waiting")


def nothing_is_stuck(cluster, people, faults):
    yield from cluster.values(BUSY)
    yield from cluster.values("SELECT 'run ' || id || ' is open' FROM goals_agentrun WHERE state = 'open'")
    yield from cluster.values("SELECT board_id || ' is busy' FROM goals_workspacechange WHERE state = 'pending'")


def just_the_met_work_is_in_the_workspaces(cluster, people, faults):
    goals = "SELECT title, status, board_id, EXISTS (SELECT FROM goals_round WHERE goal_id = goal.id AND is_landing)"
    for title, status, board, asked_to_land in cluster.rows(f"{goals} FROM goals_goal goal WHERE title LIKE 'Job %'"):
        is_there = (cluster.installation.home / "workspaces" / board / f"done-{title.split()[1]}").exists()
        if status in ("met", "confirmed") and not is_there:
            yield f"{title} is {status}, and has not landed"
        if status == "cancelled" and is_there and not asked_to_land:
            yield f"{title} landed, and was never met"


def every_round_is_settled_once(cluster, people, faults):
    events = "SELECT goal_id, (payload::json->>'round')::int FROM cybernetics_event WHERE type = 'round.settled'"
    times = Counter(cluster.rows(events))
    for round in cluster.rows("SELECT goal_id, number FROM goals_round"):
        if times[round] != 1:
            yield f"{round} was settled {times[round]} times"


def no_tool_call_ran_twice(cluster, people, faults):
    marks = _marks(cluster)
    yield from (f"{mark} ran {times} times" for mark, times in marks.items() if times > 1)
    reported = MARK.findall(" ".join(cluster.values(RESULTS)))
    yield from (f"{mark} has a result, and is in no ledger" for mark in reported if mark not in marks)
    yield from cluster.values("""
        SELECT (data->>'call_id') || ' has ' || count(*) || ' steps of the kind ' || kind FROM goals_step
        WHERE kind IN ('started', 'result') GROUP BY kind, data->>'call_id' HAVING count(*) > 1
    """)
    yield from cluster.values("SELECT title || ' was started twice' FROM goals_goal GROUP BY title HAVING count(*) > 1")


def the_audit_chains_verify(cluster, people, faults):
    verified = cluster.installation.command("audit", "verify", check=False)
    if verified.returncode:
        yield verified.stdout + verified.stderr


def a_killed_workers_rounds_go_on_in_time(cluster, people, faults):
    yield from (f"it took {seconds:.1f} s" for seconds in faults.takeover_seconds if seconds > TAKEOVER_SECONDS)


def the_cap_on_rounds_holds(cluster, people, faults):
    if people.most_running > CAP:
        yield f"{people.most_running} ran at once, under a cap of {CAP}"


def no_process_ends_by_itself(cluster, people, faults):
    yield from (f"{each.log.name} ended" for each in (cluster.web, *cluster.workers) if each.poll() is not None)


def sigterm_ends_a_worker_tidily(cluster, people, faults):
    for worker in faults.stopped:
        with suppress(TimeoutExpired):
            worker.wait(30)
        if worker.returncode != 0:
            yield f"{worker.log.name} has the exit code {worker.returncode}"


def the_faults_struck(cluster, people, faults):
    """Or the run has shown nothing."""
    yield from (f"the model never gave {name}" for name in FAULTS if not cluster.installation.model.faults[name])
    if cluster.values(EXPIRED) == [0]:
        yield "no lease expired"
    if not _marks(cluster):
        yield "no command ran"


INVARIANTS = (
    no_goal_is_lost,
    every_message_is_read_and_answered_once,
    nothing_is_stuck,
    just_the_met_work_is_in_the_workspaces,
    every_round_is_settled_once,
    no_tool_call_ran_twice,
    each_routine_fires_once_and_not_early,
    no_planned_goal_starts_twice_early_or_never,
    the_audit_chains_verify,
    a_killed_workers_rounds_go_on_in_time,
    the_cap_on_rounds_holds,
    no_process_ends_by_itself,
    sigterm_ends_a_worker_tidily,
    the_faults_struck,
)


def check(cluster, people, faults, found_elsewhere):
    found = {invariant: list(invariant(cluster, people, faults)) for invariant in INVARIANTS} | found_elsewhere
    for invariant, breaches in found.items():
        print(f"{'BREACH' if breaches else 'ok':<7}{invariant.__name__.replace('_', ' ')}", *breaches[:20], sep="\n  ")
    return not any(found.values())


def figures(cluster, people, faults):
    model = cluster.installation.model
    (rounds,), (expired,) = cluster.values("SELECT count(*) FROM goals_round"), cluster.values(EXPIRED)
    unknown = sum(UNKNOWN in result for result in cluster.values(RESULTS))
    yield f"Accepted: {len(people.goals)} goals and {len(people.notes)} messages, which took {rounds} rounds."
    yield f"Faults: {dict(faults.done)}."
    yield f"Model: {len(model.requests)} requests, of which these failed: {dict(model.faults)}."
    yield f"Commands: {len(_marks(cluster))}. Calls with an unknown outcome: {unknown}. Expired leases: {expired}."
    yield f"Seconds from each kill until all its rounds went on: {[round(s, 1) for s in faults.takeover_seconds]}."


def _marks(cluster):
    """A goal's copy holds other goals' ledgers too, so a mark counts where it is most frequent."""
    marks = Counter()
    for ledger in cluster.installation.home.rglob("ledger-*"):
        if ledger.is_file():  # a check's view may have a device in its place, which stands for no file
            marks |= Counter(ledger.read_text().split())
    return marks
