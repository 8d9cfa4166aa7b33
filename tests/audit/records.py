"""Stored rows for the audit tests, and ways to tamper with them as someone who owns the database could."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from asgiref.sync import async_to_sync
from django.urls import reverse

from cybernetics import frozen
from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import locked, record
from cybernetics.audit.verify import breaks
from goals.models import Goal, Lineage, Round

MANUAL = Path(__file__).parents[2] / "docs/daily-work/audit.md"


def note(scope, type="goal.noted", data=None, actor=CONTROLLER, goal_id=""):
    with locked(scope):
        return record(scope, type, data or {}, actor=actor, goal_id=goal_id)


def asked_as_in_the_first_release(board, command, by="member", title="Ship the wheel"):
    """The events of a request and of its answer, which names no command."""
    goal_id = stored_goal(board, title=title).pk
    note(board, "goal.created", {"after": {"title": title}}, goal_id=goal_id)
    request = {"approvalId": 1, "tool": "bash", "args": {"command": command}, "reason": "", "access": "use the network"}
    answer = {"approvalId": 1, "note": "", "before": {"outcome": None}, "after": {"outcome": "allowed-once"}}
    return (
        note(board, "approval.requested", request, Actor("agent", "task agent"), goal_id),
        note(board, "approval.decided", answer, Actor("person", by), goal_id),
    )


def stored_goal(board, **fields):
    fields = {"title": "Mend the bill", "objective": "Tests pass", "status": "paused", **fields}
    return Goal.objects.create(board=board, lineage=Lineage.objects.create(board=board), **fields)


def stored_round(goal, state="settled", **fields):
    return Round.objects.create(board=goal.board, goal=goal, number=1, state=state, **fields)


@contextmanager
def tampering():
    frozen.drop_triggers()
    try:
        yield
    finally:
        frozen.install_triggers()


def page_of(team, name, *arguments):
    return reverse(name, args=[team.organisation.slug, *arguments])


@async_to_sync
async def body_of(response):
    return b"".join([chunk async for chunk in response.streaming_content]).decode()


def exported(team, format="jsonl", **filters):
    return body_of(team.reviewer.web.get(page_of(team, "audit_export", format), filters))


def verified_as_the_manual_says(text):
    script = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    return subprocess.run(
        [sys.executable, "-IS", "-c", script, "/dev/stdin"], input=text, text=True, capture_output=True
    )


def first_break(chain):
    return next(breaks(chain), None)
