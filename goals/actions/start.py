"""Starting a goal, and setting a resting one going again."""

from collections.abc import Sequence
from typing import Any

from django.db.models import F
from django.utils.translation import gettext as _
from pydantic.alias_generators import to_camel

from cybernetics import limits
from cybernetics.access import Actor, Right
from cybernetics.audit import changing, record
from cybernetics.config import Settings, settings_of
from cybernetics.errors import Conflict, Forbidden, Invalid, NotFound
from cybernetics.masking import shortened_at_word
from cybernetics.models import Board
from gate.workspace import masker_of, repository_of
from goals import oversight
from goals.actions import budgets, order
from goals.actions.end_round import follow_order, restore_order
from goals.actions.line_notes import quote_line
from goals.actions.scheduling import open_round
from goals.actions.state import ANY_STATE, Seen, changing_goal, focus_on, refuse_if_closed, require_status
from goals.inputs import GoalInput, HiddenCheckInput, LineNote
from goals.model_choice import require_model
from goals.models import Conversation, Depth, Goal, HiddenCheck, Lineage, Message, PauseReason, Round, Status
from relay import approvals

FIXED = ("title", "objective", "checks", "protect")
DIRECTION = ("subgoal", "brief", "role", "depth", "executor", "agent")
QUESTIONS = (PauseReason.HUMAN_INPUT, PauseReason.QUESTIONABLE)


def create_goal(
    board: Board, given: GoalInput, *, actor: Actor, single: bool = False, in_terminal: bool = False, origin: str = ""
) -> Round:
    """Returns its round 1. With `single`, the goal rests after that round."""
    with changing(board, actor=actor, right=Right.DRIVE):
        given.refuse_what_is_for_people(actor)
        given = given.checked(masker_of(board))
        settings = settings_of(board.organisation_id)
        goal = make_goal(board, given, settings, actor=actor, origin=origin)
        return begin(goal, actor=actor, single=single, in_terminal=in_terminal)


def make_goal(board: Board, given: GoalInput, settings: Settings, *, actor: Actor, origin: str = "") -> Goal:
    """Under the lock, with input that is checked. The goal has no round yet."""
    title = limits.required("title", given.title, limits.TITLE)
    objective = given.objective or given.brief or title
    depth = given.depth or settings.depth
    goal = Goal(
        board=board,
        lineage=Lineage.objects.create(board=board, isolated=depth == "full" and _isolates(board, given)),
        title=title,
        objective=objective,
        first_brief=given.brief or "",
        checks=given.checks or [],
        checks_by_people=(given.checks or []) if Right.DECIDE in actor.ceiling else [],
        protect=given.protect or [],
        may_change=given.may_change or [],
        subgoal=given.subgoal or objective,
        brief=given.brief or "",
        role=given.role or "default",
        depth=depth,
        executor=given.executor or settings.executor,
        agent=settings.task_agent if given.agent is None else given.agent,
        origin=origin,
        created_by=actor.name,
    )
    order.put_after(goal, given.after or [])
    if goal.depth == Depth.QUICK:
        refuse_quick(goal, given.hidden_checks or [])
    require_model(goal, settings)
    budgets.apply_budget(goal, given.budget, settings, actor=actor)
    _count_unprompted_start(board, settings, actor)
    save_new_goal(goal, given.hidden_checks or [], actor=actor)
    return goal


def drive_goal(goal: Goal, given: GoalInput, *, actor: Actor, single: bool = False, seen: Seen = ANY_STATE) -> Round:
    """Runs a resting goal again, with any new direction for its next round."""
    with changing_goal(goal, actor=actor, right=Right.DRIVE, seen=seen):
        given.refuse_what_is_for_people(actor)
        given = given.checked(masker_of(goal.board))
        settings = settings_of(goal.board.organisation_id)
        refuse_if_closed(goal)
        if goal.is_running:
            raise Conflict(_("%(goal)s already has a round open. Use collect to read it.") % {"goal": goal.pk})
        if cause := oversight.why_resuming_needs_a_person(goal, given.depth, actor):
            raise Forbidden(cause)
        _refuse_fixed_changes(goal, given)
        directed = {name: value for name in DIRECTION if (value := getattr(given, name)) is not None}
        if directed and goal.rounds.filter(state=Round.State.SUSPENDED).exists():
            raise Conflict(_("A round is suspended and keeps its direction. Raise the budget, or revise the goal."))
        redirected = any(getattr(goal, name) != value for name, value in directed.items())
        if redirected and Right.DIRECT not in actor.ceiling:
            approvals.end_grants(goal.pk, actor=actor)
        if given.depth == "quick":
            refuse_quick(goal, hidden_checks_of(goal))
        isolate_if_deepened(goal, given)
        for name, value in directed.items():
            setattr(goal, name, value)
        if given.budget:
            budgets.change_budget(goal, given.budget, settings, actor=actor)
        if actor.message_id and goal.pause_reason in QUESTIONS:
            # The session agent is passing on a person's answer: their own words count, not its retelling.
            message = Message.objects.get(pk=actor.message_id)
            _amend(goal, message.text, author=str(message.author), actor=actor)
        _count_unprompted_start(goal.board, settings, actor)
        return resume(goal, actor=actor, single=single)


def answer_goal(
    goal: Goal,
    text: str,
    *,
    actor: Actor,
    notes: Sequence[LineNote] = (),
    seen: Seen = ANY_STATE,
    in_terminal: bool = False,
) -> Round:
    """Answers a pause, or sends a met goal back, with a text, with notes on lines of its work, or with both."""
    with changing_goal(goal, actor=actor, right=Right.ANSWER, seen=seen):
        text = limits.required("text", text, limits.TEXT) if text.strip() or not notes else ""
        limits.within("notes", notes, limits.LIST_ITEMS)
        require_status(goal, Status.PAUSED, Status.FAILED, Status.MET)
    # Reading the files is slow, so it happens between two locks, and the second makes sure that nobody came between.
    noted = [(quote_line(goal, note), limits.required("notes.text", note.text, limits.REASON)) for note in notes]
    with changing_goal(goal, actor=actor, right=Right.ANSWER, seen=Seen(goal.round_number, goal.status)):
        said = _amend(goal, text, noted, author=actor.name, actor=actor)
        if goal.status == Status.MET:
            goal.subgoal = f"A person sent the result back. Act on their note:\n{said}"
        return resume(goal, actor=actor, in_terminal=in_terminal)


def start_deferred(round: Round, index: int, *, actor: Actor) -> Round:
    """Makes a new goal of one item that a round's triage deferred."""
    with changing(round.board, actor=actor, right=Right.DECIDE):
        deferred = (round.triage or {}).get("defer", [])
        if not 0 <= index < len(deferred):
            raise NotFound(_("That round deferred no such item."))
        origin = deferred_origin(round, index)
        if made := round.board.goals.filter(origin=origin).first():
            raise Conflict(_("This item is already the goal %(goal)s.") % {"goal": made.pk})
        step, rationale = deferred[index]["step"], deferred[index].get("rationale", "")
        brief = f"{step}\n\nThis was put off during “{round.goal.title}”. {rationale}"
        given = GoalInput(title=title_from(step), objective=step, brief=brief)
        return create_goal(round.board, given, actor=actor, origin=origin)


def deferred_origin(round: Round, index: int) -> str:
    return f"deferred:{round.goal_id}/{round.number}/{index}"


def title_from(text: str) -> str:
    return shortened_at_word(text.strip().partition("\n")[0], 80)


def resume(
    goal: Goal, *, actor: Actor, single: bool = False, in_terminal: bool = False, kind: Round.Kind = Round.Kind.WORK
) -> Round:
    """Under the lock: goes on with the suspended round, or opens the next."""
    settings = settings_of(goal.board.organisation_id)
    require_model(goal, settings)
    focus_on(goal, actor)
    if suspended := goal.rounds.filter(state=Round.State.SUSPENDED).first():
        budgets.wake(goal, suspended, settings, actor=actor)
        return suspended
    if goal.rounds.filter(state__in=Round.OPEN).exists():
        raise Conflict(_("The goal's last round is still stopping. Try again in a moment."))
    goal.driven_at_round = goal.round_number + (2 if kind == Round.Kind.RECHECK else 1)  # a recheck does not count
    if goal.awaited and goal.pause_reason == PauseReason.HUMAN_INPUT:
        order.go_without_the_given_up(goal)
    return begin(goal, actor=actor, single=single, in_terminal=in_terminal, kind=kind)


def begin(goal: Goal, *, actor: Actor, **how: Any) -> Round:
    """Under the lock: opens its next round. If it comes after a goal that is already given up, it pauses at once."""
    may_be_back = goal.status == Status.CANCELLED or bool(goal.parent_id and not goal.round_number)
    round = open_round(goal, actor=actor, **how)
    if may_be_back:
        restore_order(goal.board)
    if goal.awaited:
        follow_order(goal.board)
    return round


def save_new_goal(goal: Goal, hidden: Sequence[HiddenCheckInput], *, actor: Actor) -> None:
    """Under the lock."""
    goal.save(force_insert=True)
    HiddenCheck.objects.bulk_create(HiddenCheck(goal=goal, command=each.command, files=each.files) for each in hidden)
    focus_on(goal, actor)
    after = {name: getattr(goal, name) for name in (*FIXED, "brief")} | {
        "mayChange": goal.may_change,
        "hiddenChecks": len(hidden),
        "isolated": goal.lineage.isolated,
        "budget": budgets.own_budget(goal.lineage),
    }
    after |= {"after": goal.after} if goal.after else {}
    record(goal.board, "goal.created", {"after": after}, actor=actor, goal_id=goal.pk)


def hidden_checks_of(goal: Goal) -> list[HiddenCheckInput]:
    """Returns its hidden checks, whoever asks. To show them, use `hidden_checks_for`, which authorises."""
    return [HiddenCheckInput(**each) for each in goal.hidden_checks.values("command", "files")]


def refuse_quick(goal: Goal, hidden: Sequence[HiddenCheckInput]) -> None:
    if hidden:
        raise Invalid(_("A quick goal is not verified, so it cannot have hidden checks. Give it depth full."))
    if goal.changed_files:
        raise Conflict(_("This goal has changed files, so it must be verified: depth quick is refused."))
    last = Round.objects.filter(goal__lineage=goal.lineage_id, verdict__isnull=False).defer("patch").last()
    if last and not last.goal.confirmed_at and last.found_harness.needs_permission:
        raise Conflict(_("Changes to the tests wait for a person to allow them, so depth quick is refused."))


def isolate_if_deepened(goal: Goal, given: GoalInput) -> None:
    """Under the lock. A quick goal that goes full begins to write, so it lands as a new goal would."""
    if (goal.depth, given.depth) == (Depth.QUICK, Depth.FULL) and _isolates(goal.board, given):
        Lineage.objects.filter(pk=goal.lineage_id).update(isolated=True)


def _count_unprompted_start(board: Board, settings: Settings, actor: Actor) -> None:
    """Under the lock. Limits what the session agent starts unasked, or it and notices could go on for ever."""
    if Right.INITIATE not in actor.ceiling:
        allowed = Conversation.objects.filter(board=board, unprompted_starts__lt=settings.rounds_per_subgoal)
        if not allowed.update(unprompted_starts=F("unprompted_starts") + 1):
            raise Forbidden("You have started all that you may until a person writes again. Tell the board, and wait.")


def _isolates(board: Board, given: GoalInput) -> bool:
    if repository_of(board):
        if given.isolated is False:
            raise Invalid(_("isolated: this board follows a repository, so no goal lands in its workspace."))
        return True
    return board.isolate_goals if given.isolated is None else given.isolated


def _refuse_fixed_changes(goal: Goal, given: GoalInput) -> None:
    current = {name: getattr(goal, name) for name in FIXED} | {
        "isolated": goal.lineage.isolated,
        "may_change": goal.may_change,
        "after": goal.after,
        "hidden_checks": given.hidden_checks is not None and hidden_checks_of(goal),
    }
    for name, value in current.items():
        if getattr(given, name) not in (None, value):
            raise Invalid(
                _("%(field)s: this never changes on %(goal)s. Use revise, or a title and no goalId for a new goal.")
                % {"field": to_camel(name), "goal": goal.pk}
            )


def _amend(goal: Goal, text: str, noted: Sequence[tuple[str, str]] = (), *, author: str, actor: Actor) -> str:
    """Stores a person's words, and returns them as one text. `noted` has each quoted line with its note."""
    clean = masker_of(goal.board).clean
    said = clean("\n\n".join([text, *map("\n".join, noted)]).strip())
    limits.within("text", said, limits.TEXT)
    answer = [(goal.pause_note if goal.pause_reason in QUESTIONS else "", text)] if text else []
    # A quoted line is stored as the question, which the examiner and the evidence never get: they must hold no work.
    for question, words in (*answer, *noted):
        goal.amendments.create(lineage=goal.lineage, author=author, question=clean(question), text=clean(words))
    suspended = goal.pause_reason == PauseReason.BUDGET and goal.status == Status.PAUSED
    goal.answered_at_round = goal.driven_at_round = goal.round_number + (0 if suspended else 1)
    Lineage.objects.filter(pk=goal.lineage_id).update(rounds_counted=0)
    event = "goal.sent_back" if goal.status == Status.MET else "goal.answered"
    record(goal.board, event, {"text": said, "author": author}, actor=actor, goal_id=goal.pk)
    return said
