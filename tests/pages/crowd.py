"""Fills a board with goals much faster than running them would."""

from datetime import timedelta
from itertools import cycle

from django.utils import timezone

from goals.models import AgentRun, Focus, Goal, Lineage, Message, Round

STATES = [("paused", "round-cap"), ("met", "met"), ("confirmed", ""), ("cancelled", ""), ("failed", "failed")]


def crowd(board, user, count):
    """Each goal has a settled round, its runs, a turn of the session agent and a message, and `user` drove it."""
    now, first = timezone.now(), board.goals.count()
    lineages = Lineage.objects.bulk_create(Lineage(board=board) for _ in range(count))
    goals = Goal.objects.bulk_create(
        Goal(
            board=board,
            lineage=lineage,
            title=f"Goal {number}",
            objective=f"Objective {number}",
            subgoal=f"Subgoal {number}",
            status=status,
            pause_reason=reason,
            round_number=1,
            created_by=user.username,
            updated_at=now + timedelta(microseconds=number),
        )
        for (number, lineage), (status, reason) in zip(enumerate(lineages, first), cycle(STATES))
    )
    Focus.objects.bulk_create(Focus(user=user, lineage=goal.lineage, driven_at=goal.updated_at) for goal in goals)
    direction = {"subgoal": "Work", "role": "default", "depth": "full", "executor": "ephemeral"}
    rounds = Round.objects.bulk_create(
        Round(board=board, goal=goal, number=1, state="settled", verdict={"met": goal.status == "met"}, **direction)
        for goal in goals
    )
    AgentRun.objects.bulk_create(
        AgentRun(board=board, round=None if agent == "session" else round, agent=agent, state="done", input_tokens=9)
        for round in rounds
        for agent in ("session", "task", "verify")
    )
    Message.objects.bulk_create(
        Message(board=board, kind="person", author=user, text=f"About {goal.title}.") for goal in goals
    )
    return goals
