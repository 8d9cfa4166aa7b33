"""Works on a goal's rounds in this process, shows them, and asks the terminal for approvals."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.db import connection, transaction
from rich.prompt import Confirm, Prompt

from cybernetics import limits
from cybernetics.access import TERMINAL
from cybernetics.audit import live
from cybernetics.errors import Conflict
from goals.actions import terminals
from goals.actions.allow import accept_failures, allow_changes, allow_work_in_place
from goals.actions.cancel import cancel_goal
from goals.actions.confirm import confirm_goal
from goals.actions.start import answer_goal
from goals.actions.state import Seen
from goals.models import Goal, PauseCause, PauseReason, Round, Status
from goals.rounds.runner import work_on_round
from goals.sweep import finish_abandoned_changes, tidy, wake_waiting
from goals.terminal.display import Display
from relay import approvals
from relay.models import Approval

REFRESH_SECONDS = 0.1


class ChoiceWithReason(Prompt):
    def check_choice(self, value: str) -> bool:
        return super().check_choice(value) or (value.startswith("n ") and len(value) <= limits.REASON)


def run_goal(start: Callable[[], Round], display: Display, *, in_place: bool = False) -> Goal:
    """Returns when the goal pauses for something that cannot be decided here. Ctrl-C cancels it.

    `in_place` lets it work in a folder that is too large to copy, without asking.
    """
    goal = run_until_it_pauses(start, display)
    while action := _ask_how_to_go_on(goal, display, in_place=in_place):
        go_on = partial(action, goal, actor=TERMINAL, seen=Seen(goal.round_number), in_terminal=True)
        goal = run_until_it_pauses(go_on, display)
    if is_held_back(goal) and _agrees("Confirm it, and put the work in the folder?", display):
        try:
            confirm_goal(goal, actor=TERMINAL)
        except Conflict as refusal:
            display.say(str(refusal), "red", aside=True)
    return goal


def is_held_back(goal: Goal) -> bool:
    """Whether the goal is met, but its work could not land by itself."""
    return goal.status == Status.MET and not goal.lineage.isolated and bool(goal.lineage.copy)


def run_until_it_pauses(start: Callable[[], Round], display: Display) -> Goal:
    with transaction.atomic():
        first = start()
        lock = terminals.attend(first)
    goal = first.goal
    worker = threading.Thread(target=_work, args=[goal], name="rounds", daemon=True)
    with lock:
        worker.start()
        try:
            _follow(goal, worker, display)
        except KeyboardInterrupt:
            # A second Ctrl-C must not keep the first from cancelling.
            impatient = signal.signal(signal.SIGINT, signal.SIG_IGN)
            display.say("Cancelling…")
            with suppress(Conflict):
                cancel_goal(Goal.objects.get(pk=goal.pk), actor=TERMINAL)
            signal.signal(signal.SIGINT, impatient)
            _follow(goal, worker, display)
    return Goal.objects.get(pk=goal.pk)


def _work(goal: Goal) -> None:
    own = goal.rounds.filter(state__in=Round.ACTIVE, in_terminal=True)
    orphans = goal.board.rounds.filter(state=Round.State.QUEUED, stop_requested=True, in_terminal=False)
    try:
        tidy()
        while round := own.first():
            # There may be no server to tidy up after a run that was killed, and this one may have to wait for that.
            terminals.cancel_orphans(goal.board.rounds.all())
            finish_abandoned_changes(goal.board.changes.all())
            for orphan in list(orphans.all()):
                work_on_round(orphan.pk)
            wake_waiting(own)
            work_on_round(round.pk, in_terminal=True)
            live.wait_until(lambda: not own.filter(pk=round.pk, state=round.state).exists(), 0.5)
    finally:
        connection.close()


def _follow(goal: Goal, worker: threading.Thread, display: Display) -> None:
    while worker.is_alive():
        worker.join(REFRESH_SECONDS)
        asking = Approval.objects.filter(goal_id=goal.pk, outcome="").first()
        display.catch_up(goal.pk)
        if asking:
            _ask(asking, display)
    display.catch_up(goal.pk)


def _ask(approval: Approval, display: Display) -> None:
    display.show_request(approval)
    try:
        if not sys.stdin.isatty():
            raise EOFError
        question = "Allow it? y: once, g: for the whole goal, n: reject, n REASON: and say why"
        answer = ChoiceWithReason.ask(question, choices=["y", "g", "n"], default="n", console=display.asking_console)
    except EOFError:
        approvals.give_up(approval, "No person is at this terminal.")
        return
    choice, _space, reason = answer.partition(" ")
    try:
        approvals.answer(approval, actor=TERMINAL, allow=choice != "n", for_goal=choice == "g", reason=reason)
    except Conflict as ended:
        display.say(str(ended))
        approvals.sweep()


def _ask_how_to_go_on(goal: Goal, display: Display, *, in_place: bool) -> Callable[..., Round] | None:
    """Returns the action that ends the goal's pause, if the person here can take one and agrees to."""
    if goal.pause_cause == PauseCause.TOO_LARGE and (in_place or _agrees("Work in the folder itself?", display)):
        return allow_work_in_place
    if goal.pause_cause == PauseCause.OLD_FAILURES and _agrees("Accept these failures as known?", display):
        return accept_failures
    if goal.status != Status.PAUSED or not sys.stdin.isatty():
        return None
    round = goal.rounds.get(number=goal.round_number)
    if goal.pause_reason == PauseReason.HUMAN_INPUT and round.found_harness.asks:
        display.show_changes_to_allow(round)
        if _agrees("Allow these changes?", display):
            return allow_changes
    if round.question:
        display.say(f"The task agent asks: {goal.pause_note}", "yellow", aside=True)
        with suppress(EOFError, KeyboardInterrupt):
            if answer := Prompt.ask("Your answer, or Enter to stop here", console=display.asking_console).strip():
                return partial(answer_goal, text=answer)
    return None


def _agrees(question: str, display: Display) -> bool:
    try:
        return sys.stdin.isatty() and Confirm.ask(question, default=False, console=display.asking_console)
    except (EOFError, KeyboardInterrupt):
        return False
