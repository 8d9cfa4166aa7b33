"""Gives a task to the loop, and judges three claims by cases that nothing in the loop has seen.

The loop runs twice, with the exam off and on. The first run, up to the task agent's first report, is the unverified
round. So those two arms start from one attempt, and what differs between them is the loop's doing.
"""

import stat
from dataclasses import dataclass

from cybernetics import home
from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.config import update_settings
from cybernetics.actions.organisations import local_organisation
from cybernetics.config import settings_of
from cybernetics.errors import Conflict
from cybernetics.providers import Catalogue
from gate.checks import run_check
from gate.proof.change import reverting
from gate.proof.harness import file_of
from gate.sandbox import Access, Backend, Mode, detect_backend
from gate.snapshots import Snapshot
from gate.workspace import site_of, store_of
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from goals.models import Exam, Status
from goals.projections.usage import usage_of
from goals.terminal.display import Display
from goals.terminal.session import run_goal
from tests.eval.tasks import CHECK, PASSED, Task
from tests.support.driving import put

ARMS = ONE_ROUND, EXAM_OFF, EXAM_ON = "one round", "exam off", "exam on"
OUTCOMES = {
    (True, True): "true met",
    (True, False): "false met",
    (False, True): "right, not met",
    (False, False): "wrong, not met",
}
JUDGE_SECONDS = 60


@dataclass(frozen=True)
class Trial:
    task: Task
    arm: str
    met: bool
    right: bool
    usage: dict
    ending: str
    failure: str

    @property
    def outcome(self):
        return OUTCOMES[self.met, self.right]


def prepare(settings):
    home.migrate()
    organisation = local_organisation()
    update_settings(organisation, changes=settings, actor=TERMINAL)
    if problem := Catalogue(organisation.pk, settings_of(organisation.pk)).problem():
        raise Conflict(problem)
    if detect_backend() is Backend.NONE:
        raise Conflict("This machine has no sandbox to run a model's code in. `cybernetics doctor` says why.")
    return organisation


def try_task(organisation, task):
    """Gives a trial for each arm."""
    return [*run_once(organisation, task, EXAM_OFF), run_once(organisation, task, EXAM_ON)[-1]]


def run_once(organisation, task, arm):
    """Gives the trials of its first round and of the whole loop."""
    update_settings(organisation, changes={"examine": arm == EXAM_ON}, actor=TERMINAL)
    board = create_board(organisation, task.name, actor=TERMINAL)
    put(board.workspace, task.files)
    given = GoalInput(title=task.name, objective=task.objective, checks=[CHECK], depth="full", isolated=False)
    goal = run_goal(lambda: create_goal(board, given, actor=TERMINAL, in_terminal=True), Display(quiet=True))
    if goal.status == Status.CANCELLED:
        raise KeyboardInterrupt
    rounds, store = list(goal.rounds.all()), store_of(board)
    first, last, exam = rounds[0], rounds[-1], Exam.of(goal)

    def files_of(round):
        """What to lay over the workspace, which has the work only if the goal was met."""
        edits = store.edits(Snapshot.parse(round.after), store.snapshot(board.workspace)) if round.after else []
        return reverting(edits)

    return [
        Trial(
            task,
            ONE_ROUND,
            met=bool(first.report and first.report["done"]),
            right=is_right(task, board, files_of(first)),
            usage=usage_of(first.runs.filter(agent="task")),
            ending="reported" if first.report else goal.pause_reason,
            failure="" if first.report else first.failed,
        ),
        Trial(
            task,
            arm,
            met=goal.status == Status.MET,
            right=is_right(task, board, files_of(last)),
            usage=usage_of(run for round in rounds for run in round.runs.all()),
            ending=f"{goal.pause_reason} in round {last.number}" + (f", exam: {exam.outcome}" if exam else ""),
            failure=last.failed,
        ),
    ]


def is_right(task, board, replacing):
    """In the sandbox, since a model wrote the code."""
    site = site_of(board, folder=board.workspace, private=board.data_folder / "judging", mode=Mode.THROWAWAY)
    files = {**replacing, "judge.py": file_of(task.judge.encode(), stat.S_IFREG | 0o644)}
    run = run_check(
        site, "python3 judge.py", timeout=JUDGE_SECONDS, alive=lambda: True, access=Access(), replacing=files
    )
    assert not run.start_error, run.start_error
    return PASSED in run.output


def line(trial):
    text = f"{trial.task.name:<12}{trial.arm:<11}{trial.outcome:<16}{trial.usage['tokens']:>9,} tokens  {trial.ending}"
    return f"{text}: {trial.failure[:200]!r}" if trial.failure else text


def summary(trials):
    rows = [["", "tasks", *OUTCOMES.values(), "failed", "tokens", "cost"]]
    for group in ("all", "plain", "contradicted", "green"):
        for arm in ARMS:
            chosen = [each for each in trials if each.arm == arm and group in ("all", each.task.group)]
            counts = [sum(each.outcome == outcome for each in chosen) for outcome in OUTCOMES.values()]
            failed, costs = sum(bool(each.failure) for each in chosen), [each.usage["usd"] for each in chosen]
            tokens = f"{sum(each.usage['tokens'] for each in chosen):,}"
            cost = "no price" if None in costs else f"${sum(costs):.4f}"
            rows += [[f"{group}: {arm}", len(chosen), *counts, failed, tokens, cost]] * bool(chosen)
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(f"{cell:>{width}}" for cell, width in zip(row, widths, strict=True)) for row in rows)
