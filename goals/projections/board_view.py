"""What the board page shows. Each part is read when a template asks for it, and none grows with the board."""

from dataclasses import dataclass
from typing import Any, cast

from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.utils.functional import cached_property

from cybernetics.config import Settings, settings_of
from cybernetics.models import Board, User
from gate.suggestions import Suggestions
from gate.workspace import environment_of, suggestions_for, why_no_proxy
from goals.lookups import focus_of
from goals.models import AgentRun, Conversation, Goal, Message, Proposal, Round
from goals.projections import inbox, plans, standing
from goals.projections.first_steps import lacks_files
from goals.projections.goals import listed
from goals.projections.paging import Feed, Page, feed_of, page_of
from goals.reverting import UNDONE_SINCE
from relay.models import Approval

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


class BoardView:
    def __init__(self, board: Board, user: User | None, choice: Choice) -> None:
        self.board, self.user, self.choice = board, user, choice

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.board.organisation_id)

    @property
    def control_mode(self) -> bool:
        return self.settings.control_mode(self.board)

    @cached_property
    def suggested(self) -> Suggestions:
        return still_to_suggest(self.board)

    @cached_property
    def hosts_problem(self) -> str:
        return why_no_proxy(self.board)

    @cached_property
    def goals(self) -> Page[Goal]:
        verdict = Round.objects.filter(goal=OuterRef("pk"), number=OuterRef("round_number")).values("verdict")
        goals = listed(self._chosen_goals()).annotate(
            verdict=Subquery(verdict), undone_since=UNDONE_SINCE, parent_title=F("parent__title")
        )
        return page_of(goals, self.choice.page, GOALS)

    @cached_property
    def focus(self) -> Goal | None:
        return focus_of(self.board, self.user)

    @cached_property
    def running(self) -> int:
        return self.board.goals.filter(standing.RUNNING).count()

    @cached_property
    def glance(self) -> dict[str, str]:
        """Counting stops where the label does, so that a long history costs nothing."""
        needing, done = (
            self.board.goals.filter(group).order_by()[: inbox.MOST_COUNTED + 1].count()
            for group in (standing.NEEDS_A_PERSON, standing.DONE)
        )
        counts = {"needing": needing, "running": self.running, "done": done}
        return {name: inbox.count_label(count) for name, count in counts.items()}

    @property
    def lacks_files(self) -> bool:
        return lacks_files(self.board)

    @cached_property
    def runs_in_terminal(self) -> bool:
        return self.board.rounds.filter(state=Round.State.RUNNING, in_terminal=True).exists()

    @cached_property
    def tree(self) -> list[tuple[Goal, list[AgentRun]]]:
        """The goals of this page, each with the runs of its latest rounds."""
        runs: dict[str, list[AgentRun]] = {goal.pk: [] for goal in self.goals.items}
        latest = AgentRun.objects.filter(
            round__goal__in=list(runs), round__number__gt=F("round__goal__round_number") - ROUNDS_IN_TREE
        )
        of_round = {"goal_id": F("round__goal"), "round_number": F("round__number"), "round_state": F("round__state")}
        for run in latest.defer("output").annotate(**of_round):
            runs[cast(Any, run).goal_id].append(run)
        return [(goal, runs[goal.pk]) for goal in self.goals.items]

    @cached_property
    def turns(self) -> Page[AgentRun]:
        turns = self.board.runs.filter(agent=AgentRun.Agent.SESSION).defer("output").order_by("-id")
        return page_of(turns, self.choice.turns_page, TURNS)

    @cached_property
    def agent_is_busy(self) -> bool:
        return Conversation.objects.filter(board=self.board).exclude(state=Conversation.State.IDLE).exists()

    @cached_property
    def approvals(self) -> Page[Approval]:
        return page_of(inbox.with_goal_title(inbox.waiting_approvals([self.board])), 1, REQUESTS)

    @cached_property
    def proposals(self) -> Page[Proposal]:
        return page_of(inbox.waiting_proposals([self.board]).select_related("goal"), 1, REQUESTS)

    @cached_property
    def plans(self) -> list[Proposal]:
        return list(plans.under_way(self.board)[:REQUESTS])

    @cached_property
    def question(self) -> Message | None:
        return inbox.open_questions([self.board]).last()

    @cached_property
    def unanswered(self) -> Message | None:
        """The person's message that a failed turn was for, until the conversation moves on."""
        spoken = [Message.Kind.PERSON, Message.Kind.AGENT, Message.Kind.QUESTION, Message.Kind.ERROR]
        recent = self.board.messages.only("kind", "board").order_by("-id")[:MESSAGES]
        said = [message for message in recent if message.kind in spoken]
        before_errors = next((message for message in said if message.kind != Message.Kind.ERROR), None)
        failed = before_errors and before_errors.kind == Message.Kind.PERSON and said[0].kind == Message.Kind.ERROR
        return before_errors if failed else None

    def _chosen_goals(self) -> QuerySet[Goal]:
        goals, choice = self.board.goals.all(), self.choice
        if choice.status == "unfinished":
            goals = goals.filter(finished=False)
        elif choice.status in standing.FILTERS:
            goals = goals.filter(standing.FILTERS[choice.status]).order_by("-updated_at", "id")
        elif choice.status:
            goals = goals.filter(status=choice.status).order_by("-updated_at", "id")  # the same order, from an index
        if choice.depth:
            goals = goals.filter(depth=choice.depth)
        if words := choice.search:
            goals = goals.filter(Q(title__icontains=words) | Q(objective__icontains=words) | Q(pk=words))
        return goals


def still_to_suggest(board: Board) -> Suggestions:
    """What the project's files suggest, for whichever of a set-up command and checks the board lacks."""
    has_setup = bool(environment_of(board).setup_command)
    if board.is_demo or board.archived_at or (has_setup and board.standing_checks):
        return Suggestions()
    found = suggestions_for(board)
    return Suggestions("" if has_setup else found.setup, [] if board.standing_checks else found.checks)


def messages_of(board: Board, *, after: int = 0, before: int = 0) -> Feed[Message]:
    return feed_of(board.messages.select_related("author"), MESSAGES, after=after, before=before)
