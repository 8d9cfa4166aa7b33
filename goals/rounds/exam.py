"""Holds work that has passed all else to tests which were written from the objective alone.

The exam is run as a hidden check is. It is no part of the level, nor of the map: it is not delivered with the work, so
it would hold no line afterwards.
"""

import ast
import re
from dataclasses import replace
from itertools import starmap

from django.utils.translation import gettext_noop

from cybernetics import llm
from gate.proof.engine import Command, Engine
from gate.proof.harness import is_source
from gate.proof.results import Check, ExamResult
from gate.proof.running import Run
from gate.proof.syntax import Source
from gate.sandbox import Backend, detect_backend
from goals.agents.agent import AgentFailed
from goals.control.measuring import HIDDEN_FAILED
from goals.models import Exam, Round
from goals.rounds import agents, examiner
from goals.rounds.context import RoundContext

NO_SANDBOX = gettext_noop("This server has no sandbox to keep an examiner apart from the work.")
UNFINISHED = gettext_noop("The examiner could not finish.")
BROKEN = gettext_noop("The examiner’s tests could not run.")
IDLE = gettext_noop("The examiner’s tests do not fail without the work, so they show nothing.")
UNCONVINCING = gettext_noop("The examiner’s tests pass, but not through the changed code alone.")
GAP = "The work fails tests that were written from the objective alone, which you cannot see. The verifier says why: {}"
QUOTABLE = (
    r"\b[Tt]est\w+",  # a test's name
    r"\S.{10,}\S",  # a line
    r"\w+\([^()\n]+\)",  # a call
    r'"([^"\n]{3,})"',
    r"'([^'\n]{3,})'",
    r"\d[\d.]*\d",
)


class Failed(Exception):
    """The work is wrong. The message is the gap, which has nothing of the exam."""


def sit(context: RoundContext, engine: Engine) -> ExamResult:
    """Returns how the work did, and has the exam written if this objective has none yet. Raises Failed."""
    if not _is_due(context, engine):
        return ExamResult()
    if detect_backend() is Backend.NONE:
        return ExamResult(reason=NO_SANDBOX)
    try:
        exam = Exam.of(context.goal) or _have_it_written(context, engine)
    except llm.ModelError as error:
        may_heal = isinstance(error, llm.ModelUnavailable) and error.passing
        if may_heal and agents.outage_seconds(context.round) < context.settings.outage_minutes * 60:
            raise  # the round waits, or a rate limit would let work land unexamined
        return ExamResult(reason=UNFINISHED)  # nothing is stored, so a later round asks again
    if exam.files and exam.outcome != Exam.Outcome.SET_ASIDE:
        _mark(context, engine, exam)
    reason = exam.reason if exam.outcome == Exam.Outcome.NONE else _without_quotations(context, exam)
    if exam.outcome == Exam.Outcome.FAILED:
        raise Failed(GAP.format(reason) if reason else HIDDEN_FAILED)
    return ExamResult.model_validate({"outcome": exam.outcome, "reason": reason})


def _is_due(context: RoundContext, engine: Engine) -> bool:
    ran_tests = any(
        check.before and check.before.tests and check.before.tests.passed for check in context.round.results
    )
    changes_code = any(is_source(edit.path) for edit in engine.change.program)
    has_tests = ran_tests or bool(engine.change.old_tests)
    return context.settings.examine and changes_code and has_tests and not context.hidden_checks


def _have_it_written(context: RoundContext, engine: Engine) -> Exam:
    try:
        paper = examiner.write_exam(context, engine.change)
    except (AgentFailed, OSError):  # the message may quote the exam
        paper = examiner.Paper(cannot_test=UNFINISHED)
    fields = {"reason": paper.cannot_test} if paper.cannot_test else {"command": paper.command, "files": paper.files}
    with context.lease.writing():
        return Exam.objects.create(goal=context.goal, **fields)


def _mark(context: RoundContext, engine: Engine, exam: Exam) -> None:
    """Stores on the exam how this work did."""

    def store(check: Check, outcome: Exam.Outcome, reason: str = "") -> None:
        exam.outcome, exam.reason = outcome, context.masker.clean(reason)
        exam.result = context.masker.clean(check.model_dump())
        with context.lease.writing():
            exam.save()

    command = Command(exam.command, hidden=True, texts=exam.files)
    if flaw := _flaw(engine, command):
        store(Check.of(exam.command, engine.on_base(command)), Exam.Outcome.NONE, flaw)
        return
    found = engine.outcome([], [command])
    (check,) = found.hidden
    if check.passed:
        engine.prove(found, [], [command])
        store(check, Exam.Outcome.PASSED if check.proves else Exam.Outcome.NONE, "" if check.proves else UNCONVINCING)
        return
    store(check, Exam.Outcome.FAILED)  # people see this while the ruling waits, or if it fails
    if context.round.kind != Round.Kind.STRENGTHEN:  # there the earlier work passed it, and stands
        ruling = examiner.rule_on(context, exam, check)
        store(check, Exam.Outcome.SET_ASIDE if ruling.exam_is_wrong else Exam.Outcome.FAILED, ruling.reason)


def _flaw(engine: Engine, command: Command) -> str:
    """Says why it is no exam, unless it fails on the base through its own tests."""
    run = engine.on_base(command)
    if run.start_error or (run.did_not_load and not all(starmap(_parses, command.texts.items()))):
        return BROKEN
    without_tests = replace(command, texts=dict.fromkeys(command.texts, ""))
    return IDLE if run.passes() or _failure(run) == _failure(engine.on_base(without_tests)) else ""


def _parses(path: str, text: str) -> bool:
    if not path.endswith(".py"):
        return Source(path, "").parses(text)
    try:
        return bool(ast.parse(text))  # the grammar forgives wrong indentation
    except (SyntaxError, ValueError, RecursionError):
        return False


def _failure(run: Run) -> object:
    return run.exit_code, (run.failing if run.tests else run.output)


def _without_quotations(context: RoundContext, exam: Exam) -> str:
    """Returns the verifier's reason without what it took from the exam, unless people's words have that too."""
    public = "\n".join([context.goal.objective, *(each.text for each in context.amendments)])
    text = "\n".join([exam.command, *exam.files.values(), (exam.result or {}).get("output", "")])
    quotable = {*exam.files, *(found for pattern in QUOTABLE for found in re.findall(pattern, text))}
    reason = exam.reason
    for quoted in sorted(quotable, key=len, reverse=True):
        if quoted in reason and quoted not in public:
            reason = re.sub(rf"(?<!\w){re.escape(quoted)}(?!\w)", "…", reason)
    return reason
