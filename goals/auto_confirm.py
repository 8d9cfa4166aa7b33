"""Carries out a board's standing decision: confirms each met goal that it covers, and leaves the rest to people.

It also confirms for a person who asked for that while allowing changes to the tests, or accepting old failures.

A goal is due for as long as it is met and has not been left to people, so a crash loses nothing.

Goals that ran side by side are merged one at a time. A merge that nobody verified is a warning, so a goal whose copy
has fallen behind first catches up: it takes in the workspace and is measured again, while the others wait.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import translation
from django.utils.translation import gettext_noop

from cybernetics.access import CONTROLLER, Actor, Right
from cybernetics.actions.standing import end_if_lapsed, stands
from cybernetics.audit import locked, record
from cybernetics.errors import Conflict, Refusal
from cybernetics.masking import Masker
from cybernetics.models import Board
from gate.proof.engine import Command
from gate.snapshots import Snapshot
from goals.actions.confirm import RECONCILE, Unwarned, confirm_goal
from goals.actions.messages import add_message, give_notice
from goals.actions.start import resume
from goals.actions.state import Busy, Seen, changing_goal
from goals.models import Goal, Message, Round, Status, WorkspaceChange
from goals.projections.work import work_of
from goals.reverting import is_undone, last_measured

MOST_CATCH_UPS = 5
LEVELS = {
    "examined": ("self-tested", "tested", "held-out"),
    "tested": ("tested", "held-out"),
    "held-out": ("held-out",),
}
"""The proof levels that each standing decision covers."""

LEFT_TO_PEOPLE = gettext_noop("A person has to confirm it.")
TOO_WEAK = gettext_noop("Its proof is weaker than this board asks for.")
AGENTS_CHECKS = gettext_noop("Its proof rests on checks that no person set or accepted.")
SET_ASIDE = gettext_noop("It fails an exam that was set aside.")
NO_EXAM = gettext_noop("It has passed no exam.")
NO_MAP = gettext_noop("Its change has no map, so all of it is to be read.")
TO_READ = gettext_noop("Some of its changed lines are to be read.")
OTHERS_TESTS = gettext_noop("Its checks rest on the work of another goal, which nobody has confirmed.")
MISSING_FILES = gettext_noop("The agent reported files that are not there.")
UNSHOWN_FILES = gettext_noop("The work changed files that the diff does not show.")
OTHER_FILES = gettext_noop("Its files have changed since a person asked to confirm it.")
WARNED = gettext_noop("It has a warning.")
KEEPS_MOVING = gettext_noop("The workspace keeps changing before this goal can be merged.")


class NeedsAPerson(Refusal):
    """The message is the reason, which the record keeps in English."""


def due() -> QuerySet[Goal]:
    """In the order in which they are owed. Work in the workspace is first, since any merge would disturb it."""
    asked_on = Round.objects.exclude(confirm_as=None).values("board")
    boards = Board.objects.filter(Q(auto_confirm_since__isnull=False) | Q(pk__in=asked_on), archived_at=None)
    latest = Round.objects.filter(goal=OuterRef("pk"), number=OuterRef("round_number"))
    covered = Q(board__auto_confirm_since__lte=F("updated_at")) | Exists(latest.exclude(confirm_as=None))
    met = Goal.objects.filter(board__in=boards, status=Status.MET, left_to_people="")
    met = met.filter(covered, Exists(latest.filter(in_terminal=False)))

    of_the_board = Q(board=OuterRef("board"))
    at_work = (Round.State.QUEUED, Round.State.RUNNING)
    catching_up = Exists(Round.objects.filter(of_the_board, kind=Round.Kind.CATCH_UP, state__in=at_work))
    changing = Exists(WorkspaceChange.objects.filter(of_the_board, state=WorkspaceChange.State.PENDING))
    ready = met.filter(~changing, Q(lineage__copy="") | ~catching_up)
    firsts = Q(lineage__copy=""), Exists(latest.filter(kind=Round.Kind.CATCH_UP))
    return ready.alias(has_landed=firsts[0], caught_up=firsts[1]).order_by("-has_landed", "-caught_up", "updated_at")


def boards_due(most: int) -> list[str]:
    return list(due().order_by().values_list("board", flat=True).distinct()[:most])


def confirm_next(board_id: str) -> None:
    """Any number of workers may do this at once: each step is an action that checks the goal under the lock."""
    if not (goal := due().filter(board=board_id).select_related("board__auto_confirm_by", "lineage").first()):
        return
    end_lapsed([goal.board])
    round, seen = goal.rounds.defer("patch").get(number=goal.round_number), Seen(goal.round_number, Status.MET)
    with translation.override(None):  # what is stored is for everyone
        try:
            if round.confirm_as:
                _confirm_as_asked(goal, round, Actor.person(round.confirm_as), seen)
            elif admin := goal.board.auto_confirm_by:
                _confirm(goal, round, Actor("standing", admin.username), seen)
        except Busy:
            pass  # it is still due
        except Refusal as refusal:
            _leave_to_people(goal, str(refusal), seen)


def end_lapsed(boards: Iterable[Board], **_signal: Any) -> None:
    """Ends each standing decision whose admin could no longer make it, and says so on its board."""
    for board in (each for each in boards if each.auto_confirm):
        with locked(board):
            if admin := end_if_lapsed(board):
                text = f"The standing decision of {admin} has ended, since they are no longer an admin."
                add_message(board, Message.Kind.NOTICE, f"{text} Goals wait for a person.", actor=CONTROLLER)


def _confirm_as_asked(goal: Goal, round: Round, actor: Actor, seen: Seen) -> None:
    shown = goal.rounds.only("after").get(number=round.number - 1)
    if not Snapshot.parse(round.after).has_same_files(Snapshot.parse(shown.after)):
        raise NeedsAPerson(OTHER_FILES)
    confirm_goal(goal, actor=actor, seen=seen)


def _confirm(goal: Goal, round: Round, actor: Actor, seen: Seen) -> None:
    since = goal.board.auto_confirm_since

    def last_word(warnings: list[str]) -> None:
        if goal.board.auto_confirm_since != since or not stands(goal.board):
            raise Busy
        if warnings:
            raise NeedsAPerson("\n".join([WARNED, *warnings]))

    if reason := why_it_needs_a_person(goal, round):
        raise NeedsAPerson(reason)
    try:
        confirm_goal(goal, actor=actor, seen=seen, last_word=last_word)
    except Unwarned as unwarned:
        drift = unwarned.drift
        with changing_goal(goal, actor=CONTROLLER, right=Right.DECIDE, seen=seen):
            last_word(drift.warnings if is_undone(goal) else drift.risks)
            _catch_up(goal)


def why_it_needs_a_person(goal: Goal, round: Round) -> str:
    """From what its rounds stored. The files as they now are have their say on confirming."""
    proof = round.found_proof
    if not proof or proof.level not in LEVELS.get(goal.board.auto_confirm, ()):
        return TOO_WEAK
    if proof.exam.outcome == "set-aside":
        return SET_ASIDE
    if proof.level != "held-out":  # only people set hidden checks, which take the place of an exam
        if goal.board.auto_confirm == Board.AutoConfirm.EXAMINED and proof.exam.outcome != "passed":
            return NO_EXAM
        theirs = {*goal.checks_by_people, *goal.board.standing_checks}
        own = [check for check in round.results if check.command in theirs]
        if not any(check.proves for check in own) and (proof.level == "tested" or own != round.results):
            return AGENTS_CHECKS
    if not proof.lines:
        return NO_MAP
    if proof.lines.to_read:
        return TO_READ
    if any(_changed_the_instrument(other, round) for other in work_of(goal).get("built_on", ())):
        return OTHERS_TESTS
    if any(artifact["exists"] is False for artifact in round.artifacts):
        return MISSING_FILES
    if round.whole_diff.get("repositories"):  # no map has a nested repository's history
        return UNSHOWN_FILES
    # Of every round behind the work, or one more round would wash a warning away.
    behind_it = Round.objects.filter(goal__lineage=goal.lineage_id)
    if confirmed := goal.lineage.goals.exclude(confirmed_at=None).order_by("confirmed_at").last():
        behind_it = behind_it.filter(goal__created_at__gt=confirmed.created_at)
    warnings = [warning for each in behind_it.values_list("warnings", flat=True) for warning in each]
    return "\n".join([WARNED, *dict.fromkeys(warnings)]) if warnings else ""


def _changed_the_instrument(other: Goal, round: Round) -> bool:
    """Whether the other goal, which landed unconfirmed, wrote tests or a file that this round's checks name."""
    theirs = last_measured(other)
    if theirs is None:
        return False
    paths = [change["path"] for change in theirs.whole_diff.get("files", [])]
    return bool(theirs.harness) or any(Command(check.command).names_any(paths) for check in round.results)


def _catch_up(goal: Goal) -> None:
    """Under the lock."""
    if not due().filter(pk=goal.pk).exists():
        raise Busy
    if goal.rounds.filter(kind=Round.Kind.CATCH_UP).count() >= MOST_CATCH_UPS:
        raise NeedsAPerson(KEEPS_MOVING)
    goal.subgoal = RECONCILE
    resume(goal, actor=CONTROLLER, kind=Round.Kind.CATCH_UP)


def _leave_to_people(goal: Goal, reason: str, seen: Seen) -> None:
    with suppress(Conflict), changing_goal(goal, actor=CONTROLLER, right=Right.DECIDE, seen=seen):
        reason = Masker.of(goal.board.organisation_id).clean(reason)
        if Goal.objects.filter(pk=goal.pk, status=Status.MET, left_to_people="").update(left_to_people=reason):
            data = {"round": goal.round_number, "reason": reason}
            record(goal.board, "goal.left_to_people", data, actor=CONTROLLER, goal_id=goal.pk)
            give_notice(goal, f"{LEFT_TO_PEOPLE} {reason}")
