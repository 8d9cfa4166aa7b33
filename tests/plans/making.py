import re

from tests.support.driving import ok, write
from tests.support.scripts import report


def make_the_named_file(request):
    name = re.search(r"Make (\S+)", request.text)[1]
    return report(f"Wrote {name}.") if request.step else write(name)


def making(name, **more):
    """The arguments of a goal whose check fails until it is done, and holds all of its work."""
    return {"title": name, "objective": f"Make {name}", "checks": [f"grep -q done {name}"], **more}


def planned(**order):
    return [{"key": key, **making(key), "after": list(after)} for key, after in order.items()]


def propose(desk, goals, **more):
    return ok(desk.team.agent.api.tool(desk.board, "plan", goals=goals, **more))["proposalId"]


def accept(desk, plan, **more):
    """Gives the goals' ids by key."""
    accepted = ok(desk.api.post(f"/proposals/{plan}", decision="accept", **more))
    return {goal["key"]: goal["goalId"] for goal in accepted["goals"]}
