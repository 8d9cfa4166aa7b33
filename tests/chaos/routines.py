"""Routines whose time comes while the faults strike. A schedule cannot be that close, so their time is moved."""

from itertools import cycle

from tests.chaos import agents

MOVE = """
    UPDATE goals_routine SET next_at = now() + interval '3 seconds'
    WHERE id = %s AND next_at > now() + interval '1 minute' AND NOT EXISTS (
        SELECT FROM goals_routinerun WHERE routine_id = goals_routine.id
    ) RETURNING next_at
"""
RUNS = "SELECT at, outcome, goal_id FROM goals_routinerun WHERE routine_id = %s"
# A slow check gives a fault the time to find it running.
KINDS = [("started", None), ("started", "sleep 3; {check}"), ("passed", "sleep 3")]


class Routines:
    def __init__(self, cluster, people):
        self.cluster, self.people, self.expected = cluster, people, {}

    def set_up(self, count):
        people = self.people
        for _index, board, (outcome, watched) in zip(people._spread(count), cycle(people.boards[::-1]), cycle(KINDS)):

            def new_routine(watched=watched):
                job = next(people.numbers)
                check = (watched or "{check}").format(check=agents.check(job))
                goal = {"title": f"Job {job}", "objective": agents.objective(job), "checks": [check]}
                return {**goal, "cron": "0 0 29 2 *", "watch": bool(watched)}

            routine = people._post(board.api, f"/boards/{board.id}/routines", new_routine)[1]["id"]
            moved = self.cluster.values(MOVE, routine)  # nothing, if a restart took the answer to the first try
            self.expected[routine] = outcome, moved[0] if moved else None


def each_routine_fires_once_and_not_early(cluster, people, faults):
    for routine, (expected, due) in people.routines.expected.items():
        runs = cluster.rows(RUNS, routine)
        goals = cluster.values("SELECT id FROM goals_goal WHERE origin = %s", f"routine:{routine}")
        if [outcome for _at, outcome, _goal in runs] != [expected]:
            yield f"{routine} should have {expected} once, and has the runs {runs}"
        if goals != [goal for _at, _outcome, goal in runs if goal]:
            yield f"{routine} has the goals {goals} for the runs {runs}"
        yield from (f"{routine} fired at {at}, before {due}" for at, *_ in runs if due and at < due)
    unasked = cluster.values("SELECT DISTINCT routine_id FROM goals_routinerun")
    yield from (f"{routine} fired before its time" for routine in set(unasked) - set(people.routines.expected))
