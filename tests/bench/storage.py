"""The growth of the data directory for a task agent that takes 500 steps, against one that takes 50."""

from django.db import connection

from goals.models import AgentRun
from tests.bench.figures import ratio
from tests.bench.people import Member, wait_for_rounds


def kilobytes(home):
    """The database's pages in use, and every other file. Its write-ahead log only repeats pages."""
    with connection.cursor() as cursor:
        pages, free, size = (
            cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
    files = (path for path in home.rglob("*") if path.is_file() and not path.name.startswith("cybernetics.sqlite3"))
    return ((pages - free) * size + sum(path.stat().st_size for path in files)) / 1000


def measure(installation):
    member, growth = Member(installation), []
    installation.serve(CYBERNETICS_MODEL="openai/long")
    for settled, steps in enumerate([50, 500], 1):
        board, before = member.new_board(), kilobytes(installation.home)
        goal_id = member.start(board, f"Steps: {steps}")
        wait_for_rounds("settled", settled)
        run = AgentRun.objects.get(round__goal_id=goal_id, agent="task")
        assert run.steps.filter(kind="started").count() == steps, run.round.failed
        growth.append(kilobytes(installation.home) - before)
    yield ratio("bytes stored for 500 steps against 50", growth[1], growth[0], 11, "kB")
