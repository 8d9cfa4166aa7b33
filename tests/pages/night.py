"""Stores what a night of 19 goals leaves on four boards, much faster than running them would."""

from datetime import timedelta

from django.utils import timezone

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from gate.models import Repository
from goals.models import AgentRun, Delivery, Goal, Lineage, Round, Routine

REFUSED = "The forge refused the push: the token may not change .github/workflows/ci.yml."
NOTES = {
    "round-cap": "Not met after 3 rounds in a row (roundsPerSubgoal). The check `make test` failed with exit code 1.",
    "failed": "The provider's rate limit was reached (HTTP 429).",
}
# Board, title, status, where its work is, lines to read.
GOALS = [
    ("Invoicing", "Round VAT per line, not per invoice", "confirmed", "merged", 0),
    ("Invoicing", "Reject credit notes without an invoice", "confirmed", "merged", 3),
    ("Invoicing", "Add a currency column to invoices", "confirmed", "open", 0),
    ("Invoicing", "Keep main green", "confirmed", "open", 2),
    ("Invoicing", "Show totals in the customer's currency", "pending", "", 0),
    ("Invoicing", "Replace the PDF library", "met", "closed", 41),
    ("Invoicing", "Cache exchange rates for a day", "confirmed", "closed", 6),
    ("Invoicing", "Export invoices as CSV", "met", "unpushed", 5),
    ("Storefront", "Run the browser tests in CI", "confirmed", "failed", 14),
    ("Storefront", "Keep the basket after signing in", "met", "unpushed", 0),
    ("Storefront", "Fix the search for words with accents", "met", "open", 7),
    ("Storefront", "Load product images lazily", "running", "unpushed", 0),
    ("Storefront", "Move the checkout to the new payment API", "paused", "unpushed", 0),
    ("Handbook", "Check every link in the handbook", "confirmed", "landed", 0),
    ("Handbook", "Build the index from the headings", "met", "landed", 4),
    ("Handbook", "Convert the tables to Markdown", "cancelled", "discarded", 0),
    ("Handbook", "Add a page on being on call", "failed", "", 0),
    ("Payroll", "Pay overtime on public holidays", "confirmed", "landed", 1),
    ("Payroll", "Import timesheets from the new clock", "running", "copy", 0),
]


def night(organisation, owner):
    """Returns the goals by title. Payroll is private, Storefront's token is refused, and a watch fails."""
    now = timezone.now()
    titles = ("Payroll", "Handbook", "Storefront", "Invoicing")
    boards = {title: create_board(organisation, title, actor=TERMINAL) for title in titles}
    organisation.boards.filter(title="Payroll").update(private=True)
    for title, problem in (("Invoicing", ""), ("Storefront", "The forge refused the token (HTTP 401).")):
        url, unpolled = f"https://git.example.com/shop/{title.lower()}", now + timedelta(days=1)
        Repository.objects.create(
            board=boards[title], organisation=organisation, url=url, branch="main", problem=problem, poll_at=unpolled
        )
    watch = Routine.objects.create(board=boards["Handbook"], owner=owner, arguments={"title": "Watch the links"})
    watch.runs.create(outcome="failed", detail="The set-up command did not succeed.\n$ make deps")
    goals = {
        title: _goal(boards[board], title, *rest, number, now - timedelta(minutes=25 * (20 - number)))
        for number, (board, title, *rest) in enumerate(GOALS, 1)
    }
    awaited = [goals["Keep main green"].pk]
    Goal.objects.filter(status="pending", board=boards["Invoicing"]).update(after=awaited, awaited=awaited)
    return goals


def _goal(board, title, status, place, to_read, number, at):
    """Each costs as many tenths of a dollar as its number."""
    copy, has_landed = f"copy-{number}", place == "landed" or status == "confirmed"
    kept = "" if has_landed or place == "discarded" else copy
    lineage = Lineage.objects.create(board=board, copy=kept, landed=[copy] if has_landed else [])
    reason = {"paused": "round-cap", "failed": "failed", "met": "met"}.get(status, "")
    state = {"status": status, "pause_reason": reason, "pause_note": NOTES.get(reason, ""), "updated_at": at}
    goal = Goal.objects.create(
        board=board, lineage=lineage, title=title, objective=title, subgoal=title, round_number=1, **state
    )
    proof = {
        "level": "weak" if to_read > 10 else "self-tested" if to_read else "tested",
        "reasons": [],
        "lines": {"changed": to_read + 12, "toRead": to_read},
        "parts": [{"path": "app.py", "start": 1, "end": 12, "state": "held", "added": 12}],
        "exam": {"outcome": "set-aside" if "accents" in title else "passed"},
    }
    measured = {"diff": {"totalFiles": 1 if place else 0}, "proof": proof if status in ("met", "confirmed") else None}
    round = Round.objects.create(board=board, goal=goal, number=1, state="settled", copy=copy, **measured)
    AgentRun.objects.create(
        board=board, round=round, agent="task", usd=number / 10, input_tokens=number * 31_000, started_at=at
    )
    if hasattr(board, "repository"):
        delivered = {"state": place, "round": round} if place in Delivery.State else {}
        url = f"{board.repository.url}/pulls/{number + 200}" if place in ("open", "merged", "closed") else ""
        error = REFUSED if place == "failed" else ""
        Delivery.objects.create(lineage=lineage, board=board, url=url, error=error, changed_at=at, **delivered)
    return goal
