"""What the forge should show of a goal, as a function of its state. It has only words that agents may read too."""

import re
from dataclasses import dataclass, replace

from cybernetics.masking import shortened
from gate.proof.markdown import fenced
from goals.actions.deliver import awaits_confirmation
from goals.models import Delivery, Goal, PauseCause, PauseReason, Round, Status
from goals.projections.goals import proof_json
from goals.projections.review import Review
from relay.forges.base import Outcome
from relay.forges.text import inert_line, quoted
from relay.models import Approval

State = Delivery.State

LONGEST_QUOTATION = 10_000
MEANWHILE = "To stop it, write `/cybernetics cancel`. A request that you make meanwhile is taken up when it ends."
AGAIN = "To hand it over again, write `/cybernetics continue`."
LABEL_AGAIN = "The issue was closed or lost its label. To hand it over again, open it and put the label on afresh."
ANSWER = "To answer, begin a comment with `/cybernetics`, followed by your words."
SEND_BACK = "To have it revised, begin a comment with `/cybernetics`, and say how."
ONLY_ON_THE_PAGE = "A member of the board has to decide that on the goal's page. It cannot be done here."


@dataclass(frozen=True)
class Standing:
    summary: str
    """One sentence, for the comment that is kept up to date and for the commit's status."""
    advice: str = ""
    """What can be typed next."""
    status: Outcome | None = None
    """Of the pull request's commit. None while that is the goal's result, whose status comes with the push."""
    words: tuple[str, ...] = ()
    """The commands that apply, apart from `cancel`."""
    request: str = ""
    """The marker of a new comment with the summary and the advice, if somebody must act."""


def standing_of(delivery: Delivery, goal: Goal) -> Standing:
    request = f"request:{goal.pk}:{goal.updated_at.timestamp()}"
    if goal.is_running:
        if approval := Approval.objects.filter(goal_id=goal.pk, outcome="").last():
            advice = f"The agent asks for more access than its sandbox gives. {ONLY_ON_THE_PAGE}"
            return Standing("The work waits for an approval.", advice, "pending", request=f"approval:{approval.pk}")
        return Standing("Work is under way.", MEANWHILE, "pending")
    if is_stopped(delivery, goal):
        was_rejected = goal.status != Status.CANCELLED and delivery.number
        summary = "The pull request was closed without a merge." if was_rejected else "The work was cancelled."
        advice = LABEL_AGAIN if delivery.issue and not delivery.is_handed_over else AGAIN
        return Standing(summary, advice, "failure", ("continue",))
    round = goal.rounds.filter(number=goal.round_number).first() or Round()
    if goal.status in (Status.PAUSED, Status.FAILED):
        return replace(_paused(goal, round), request=request)
    if awaits_confirmation(goal):
        summary = "The work is done, and waits for a person to confirm it."
        return Standing(summary, _to_confirm(goal, round), "pending", ("confirm",), request)
    if not round.pk or delivery.round_id != round.pk:
        return Standing("The goal was met with no change to push.", status="failure")
    if delivery.state == State.PENDING:
        return Standing("The work is done, and is being pushed.")
    if delivery.error:
        summary = "The pull request needs a person." if delivery.state == State.OPEN else "The work is not delivered."
        advice = f"{_quoted(delivery.error)}\n\n{SEND_BACK}"
        return Standing(summary, advice, request=f"{request}:{delivery.state}")
    return Standing(f"The work was {'merged' if delivery.state == State.MERGED else 'delivered'} in {delivery.url}")


def is_stopped(delivery: Delivery, goal: Goal) -> bool:
    """Whether it was cancelled or rejected, so that nothing happens until somebody hands it over again."""
    was_rejected = delivery.state == State.CLOSED and delivery.changed_at > goal.created_at
    return goal.status == Status.CANCELLED or (was_rejected and not goal.is_running)


def _paused(goal: Goal, round: Round) -> Standing:
    note = _quoted(goal.pause_note)
    if goal.pause_reason == PauseReason.BUDGET:
        advice = f"{note}\n\nIt goes on once the budget is raised. {ONLY_ON_THE_PAGE}"
        return Standing("The work is out of budget.", advice, "pending")
    if goal.pause_cause == PauseCause.OLD_FAILURES:
        advice = f"To accept these failures as known, write `/cybernetics accept`. {SEND_BACK}"
        advice = f"{_quoted(goal.pause_note.splitlines()[0])}\n\n{advice}"
        return Standing("Only tests that failed before the work still fail.", advice, "pending", ("accept",))
    if Review(goal, round).asks:
        advice = f"To allow these changes, write `/cybernetics allow`. {SEND_BACK}"
        advice = f"{_quoted(goal.pause_note.splitlines()[0])}\n\n{_changes_to_allow(round)}\n\n{advice}"
        return Standing("The work changes tests, which a person has to allow.", advice, "pending", ("allow",))
    advice = f"{note}\n\n{ANSWER} To let it try again as it is, write `/cybernetics continue`."
    if goal.pause_reason in (PauseReason.HUMAN_INPUT, PauseReason.QUESTIONABLE):
        return Standing("The work waits for an answer.", advice, "pending", ("continue",))
    gaps = _quoted("\n".join(f"- {gap}" for gap in (round.verdict or {}).get("gaps", [])))
    return Standing("The work stopped before the goal was met.", f"{gaps}\n\n{advice}", "failure", ("continue",))


def _to_confirm(goal: Goal, round: Round) -> str:
    proof = proof_json(goal, round.proof)
    files = ", ".join(each["path"] for each in round.whole_diff.get("files", []))
    return (
        f"{_quoted((round.report or {}).get('summary', ''))}\n\n"
        f"Proof: **{proof['level']}**. {inert_line(proof.get('summary') or '')}\n\n"
        f"Changed files: {inert_line(files, LONGEST_QUOTATION) or 'none'}\n\n"
        "The pull request will show the diff and the lines to read. "
        f"Nothing is pushed until you write `/cybernetics confirm`. {SEND_BACK}"
    )


def _changes_to_allow(round: Round) -> str:
    """Returns the diff of the tests and settings that wait to be allowed, in a code block."""
    paths = tuple(f" b/{change.path}" for change in round.found_harness.changes if not change.allowed)
    files = re.split(r"^(?=diff --git )", round.whole_diff.get("patch", round.patch), flags=re.MULTILINE)
    shown = [file for file in files if file.partition("\n")[0].endswith(paths)]
    patch = "".join(shown)
    block = fenced(shortened(patch, LONGEST_QUOTATION).rstrip("\n"), "diff")
    is_whole = len(shown) >= len(paths) and len(patch) <= LONGEST_QUOTATION and not round.whole_diff["truncated"]
    return block if is_whole else f"{block}\n\nThis may not be all of it. The goal's page has the rest."


def _quoted(text: str) -> str:
    return quoted(shortened(text, LONGEST_QUOTATION))
