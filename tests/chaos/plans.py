"""Plans on boards that confirm by themselves, so that nobody touches one once it is accepted."""

from collections import Counter

from tests.chaos import agents

DIAMOND = {"first": [], "left": ["first"], "right": ["first"], "last": ["left", "right"]}
PLANNED = "SELECT goal.id FROM goals_goal goal JOIN goals_lineage l ON l.id = lineage_id WHERE plan_id IS NOT NULL"


class Planner:
    def __init__(self, people):
        self.people = people

    def run(self, plans):
        people = self.people
        for index in people._spread(plans):
            api = people.boards[index].api
            _body, board = people._post(api, "/boards", {"title": "Night", "autoConfirm": "tested"}.copy)
            _body, plan = people._post(api, f"/boards/{board['id']}/tool", self._new_plan)
            for _twice in range(2):
                people._post(api, f"/proposals/{plan['proposalId']}", {"decision": "accept"}.copy, 409)

    def _new_plan(self):
        # A job that asks for an approval would wait for one, since these boards are not watched.
        unasking = (job for job in self.people.numbers if job % 6)
        jobs = {key: next(unasking) for key in DIAMOND}
        goals = [
            {"key": key, "title": f"Job {job}", "objective": agents.objective(job), "checks": [agents.check(job)]}
            for key, job in jobs.items()
        ]
        return {"action": "plan", "goals": [goal | {"after": DIAMOND[goal["key"]]} for goal in goals]}


def no_planned_goal_starts_twice_early_or_never(cluster, people, faults):
    plans = cluster.rows("""
        SELECT p.id, count(l.id) FROM goals_proposal p LEFT JOIN goals_lineage l ON l.plan_id = p.id
        WHERE state = 'accepted' GROUP BY p.id
    """)
    yield from ["no plan was accepted"] * (not plans)
    yield from (f"plan {plan} has {goals} goals" for plan, goals in plans if goals != len(DIAMOND))
    events = cluster.rows("""
        SELECT goal_id, type, seq FROM cybernetics_event WHERE type IN ('goal.confirmed', 'goal.released')
        OR (type = 'round.started' AND payload::json->>'round' = '1')
    """)
    times, at = Counter(event[:2] for event in events), {event[:2]: event[2] for event in events}
    for goal, after, board, checks in cluster.rows(
        f'SELECT id, "after", board_id, checks FROM goals_goal WHERE id IN ({PLANNED})'
    ):
        expected = {"round.started": 1, "goal.confirmed": 1, "goal.released": int(bool(after))}
        yield from (f"{goal} has {times[goal, e]} of {e}" for e, count in expected.items() if times[goal, e] != count)
        for earlier in after if times[goal, "round.started"] else ():
            if at[goal, "round.started"] < at.get((earlier, "goal.confirmed"), float("inf")):
                yield f"{goal} started before {earlier} was confirmed"
        if not (cluster.installation.home / "workspaces" / board / checks[0].split()[-1]).exists():
            yield f"the work of {goal} is not in the workspace"
