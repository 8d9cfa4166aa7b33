"""What shows that a round was the standard one, and what it asked of the database."""

from contextvars import Context

from django.db import connection

from cybernetics.access import TERMINAL
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from goals.models import Round
from goals.rounds.runner import work_on_round
from tests.bench.endpoint import FILES, STANDARD_CALLS


def require_standard_rounds():
    """A round that failed early would be quick too."""
    for round in Round.objects.select_related("goal").prefetch_related("runs"):
        assert round.goal.status == "met", round.failed or round.decision
        assert sum(run.requests for run in round.runs.all()) == STANDARD_CALLS
        assert round.diff["totalFiles"] == len(FILES)


def statements_of_a_round(board):
    """Worked on this thread, which like a worker's knows nothing of the request. BEGIN and COMMIT are left out."""
    round, statements = create_goal(board, GoalInput(title="Notes"), actor=TERMINAL), []

    def counted(execute, sql, *arguments):
        statements.append(sql)
        return execute(sql, *arguments)

    with connection.execute_wrapper(counted):
        Context().run(work_on_round, round.pk)
    return [sql for sql in statements if not sql.startswith("BEGIN")]
