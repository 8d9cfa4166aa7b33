"""What the board page shows. No part of it grows with the board."""

from dataclasses import dataclass
from typing import Any, cast

from django.db.models import F, Q

from cybernetics.config import settings_of
from cybernetics.models import Board, User
from gate.suggestions import Suggestions
from gate.workspace import environment_of, suggestions_for, why_no_proxy
from goals.lookups import focus_of
from goals.models import AgentRun, Conversation, Goal, Message, PullProof, Round
from goals.projections import inbox, plans, standing
from goals.projections.first_steps import lacks_files
from goals.projections.goals import as_rows
from goals.projections.paging import Feed, Page, feed_of, page_of
from goals.projections.shapes import Json

GOALS = 25
MESSAGES = 50
REQUESTS = 10
TURNS = 3
ROUNDS_IN_TREE = 3


@dataclass(frozen=True)
class Choice:
    """What the reader has asked to see."""

    search: str = ""
    status: str = ""
    depth: str = ""
    page: int = 1
    turns_page: int = 1

    @property
    def narrows(self) -> bool:
        return bool(self.search or self.status or self.depth or self.page > 1)


def board_view(board: Board, user: User | None, choice: Choice, tab: str) -> Json:
    settings, running = settings_of(board.organisation_id), board.goals.filter(standing.RUNNING).count()
    shown = {
        "choice": choice,
        "settings": settings,
        "control_mode": settings.control_mode(board),
        "suggested": still_to_suggest(board),
        "hosts_problem": why_no_proxy(board),
        "running": running,
        "agent_is_busy": Conversation.objects.filter(board=board).exclude(state=Conversation.State.IDLE).exists(),
        "approvals": page_of(inbox.with_goal_title(inbox.waiting_approvals([board])), 1, REQUESTS),
        "proposals": page_of(inbox.waiting_proposals([board]).select_related("goal"), 1, REQUESTS),
        "plans": plans.under_way(board)[:REQUESTS],
        "questions": page_of(inbox.open_questions([board]), 1, REQUESTS),
        "broken_routines": inbox.broken_routines([board]).count,
        "unanswered": _unanswered(board),
    }
    if tab == "goals":
        shown |= _goals_tab(board, user, choice, running)
    elif tab == "control":
        shown |= _control_tab(board, choice)
    elif tab == "pulls":
        shown["pulls"] = page_of(PullProof.objects.wanted().filter(board=board), choice.page, GOALS)
    return shown


def _goals_tab(board: Board, user: User | None, choice: Choice, running: int) -> Json:
    counts = {"running": running}
    for name, group in (("needing", standing.NEEDS_A_PERSON), ("done", standing.DONE)):
        # Counting stops where the label does, so that a long history costs nothing.
        counts[name] = board.goals.filter(group).order_by()[: inbox.MOST_COUNTED + 1].count()
    goals = _chosen_goals(board, choice)
    return {
        "goals": goals,
        "focus": focus_of(board, user),
        "glance": {name: inbox.count_label(count) for name, count in counts.items()},
        "lacks_files": not goals.items and lacks_files(board),
    }


def _control_tab(board: Board, choice: Choice) -> Json:
    goals = _chosen_goals(board, choice)
    runs: dict[str, list[AgentRun]] = {goal.pk: [] for goal in goals.items}
    latest = AgentRun.objects.filter(
        round__goal__in=list(runs), round__number__gt=F("round__goal__round_number") - ROUNDS_IN_TREE
    )
    of_round = {"goal_id": F("round__goal"), "round_number": F("round__number"), "round_state": F("round__state")}
    for run in latest.defer("output").annotate(**of_round):
        runs[cast(Any, run).goal_id].append(run)
    turns = board.runs.filter(agent=AgentRun.Agent.SESSION).defer("output").order_by("-id")
    return {
        "goals": goals,
        "tree": [(goal, runs[goal.pk]) for goal in goals.items],
        "turns": page_of(turns, choice.turns_page, TURNS),
        "runs_in_terminal": board.rounds.filter(state=Round.State.RUNNING, in_terminal=True).exists,
    }


def _chosen_goals(board: Board, choice: Choice) -> Page[Goal]:
    goals = board.goals.all()
    if choice.status == "unfinished":
        goals = goals.filter(finished=False)
    elif choice.status:
        group = standing.FILTERS.get(choice.status, Q(status=choice.status))
        goals = goals.filter(group).order_by("-updated_at", "id")  # the same order, from an index
    if choice.depth:
        goals = goals.filter(depth=choice.depth)
    if words := choice.search:
        goals = goals.filter(Q(title__icontains=words) | Q(objective__icontains=words) | Q(pk=words))
    return page_of(as_rows(goals), choice.page, GOALS)


def _unanswered(board: Board) -> Message | None:
    """Returns the person's message that a failed turn was for, until the conversation moves on."""
    failed = False
    for message in board.messages.only("kind", "board").order_by("-id")[:MESSAGES]:
        if message.kind == Message.Kind.ERROR:
            failed = True
        elif message.kind in (Message.Kind.PERSON, Message.Kind.AGENT, Message.Kind.QUESTION):
            return message if failed and message.kind == Message.Kind.PERSON else None
    return None


def still_to_suggest(board: Board) -> Suggestions:
    """What the project's files suggest, for whichever of a set-up command and checks the board lacks."""
    has_setup = bool(environment_of(board).setup_command)
    if board.is_demo or board.archived_at or (has_setup and board.standing_checks):
        return Suggestions()
    found = suggestions_for(board)
    return Suggestions("" if has_setup else found.setup, [] if board.standing_checks else found.checks)


def messages_of(board: Board, *, after: int = 0, before: int = 0) -> Feed[Message]:
    return feed_of(board.messages.select_related("author"), MESSAGES, after=after, before=before)
