import pytest
from django.conf import settings

from cybernetics import limits
from cybernetics.web import idempotency
from gate.snapshots import values
from tests.operations.guide import GUIDE

STATED = {
    "a body": settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20,
    "the files of one upload": limits.UPLOAD_BYTES >> 20,
    "API and MCP requests": settings.API_RATE,
    "an `Idempotency-Key`": idempotency.KEY_LENGTH,
    "items in a page": limits.PAGE_ITEMS,
    "goals that the tool's": limits.LISTED_GOALS,
    "a title": limits.TITLE,
    "an objective": limits.TEXT,
    "a check or other command": limits.COMMAND,
    "a path": limits.PATH,
    "the name of a role": limits.NAME,
    "checks, protected globs": limits.LIST_ITEMS,
    "files stored": values.MAX_FILES,
    "depth of folders": values.MAX_DEPTH,
}


@pytest.mark.parametrize(("what", "limit"), STATED.items())
def test_the_page_states_what_the_code_enforces(what, limit):
    (row,) = (line for line in GUIDE.with_name("limits.md").read_text().splitlines() if f"| {what}" in line)
    assert row.split("|")[3].split()[0].rstrip(",;") == f"{limit:,}"
