from pathlib import Path

import pytest
from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from cybernetics import limits
from cybernetics.web import idempotency
from gate.snapshots import values
from tests.measurement.test_files import send

PAGE = Path(__file__).parents[2] / "docs/reference/limits.md"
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
    "a path, glob": limits.PATH,
    "the name of a role": limits.NAME,
    "checks, protected globs": limits.LIST_ITEMS,
    "files stored": values.MAX_FILES,
    "depth of folders": values.MAX_DEPTH,
}


@pytest.mark.parametrize(("what", "limit"), STATED.items())
def test_the_page_states_what_the_code_enforces(what, limit):
    assert row_of(what)[0] == limit


def row_of(what):
    """Its first figure, and its last column."""
    (row,) = (line for line in PAGE.read_text().splitlines() if f"| {what}" in line)
    cells = row.split("|")
    return int(cells[2].split()[0].rstrip(",;").replace(",", "")), cells[-2].strip()


def goal(desk, **given):
    return desk.tool("start", **{"title": "A goal", "waitSeconds": 0, **given})


def hiding(desk, files):
    return goal(desk, hiddenChecks=[{"command": "true", "files": files}])


def upload(desk, files=(("a", b"1"),), **fields):
    return send(desk.api, desk.board, files, **fields)


def configure(desk, **patch):
    return desk.team.admin.api.patch(f"/orgs/{desk.team.organisation.slug}/config", patch)


def names(count):
    return [f"n{number}" for number in range(count)]


SENDING = [
    ("a body", lambda desk, size: goal(desk, objective="x" * (size << 20))),
    ("files sent at once", lambda desk, size: upload(desk, [(name, b"1") for name in names(size)])),
    ("fields of a form", lambda desk, size: upload(desk, **dict.fromkeys(names(size), "1"))),
    ("fields of a form", lambda desk, size: desk.api.get("/boards", **dict.fromkeys(names(size), "1"))),
    ("an `Idempotency-Key`", lambda desk, size: desk.api.post("/boards", headers={"Idempotency-Key": "k" * size})),
    ("items in a page", lambda desk, size: desk.api.get("/boards", limit=size)),
    ("`waitSeconds`", lambda desk, size: goal(desk, waitSeconds=size)),
    ("a title", lambda desk, size: goal(desk, title="x" * size)),
    ("an objective", lambda desk, size: goal(desk, objective="x" * size)),
    ("an objective", lambda desk, size: desk.api.post(f"/boards/{desk.board.pk}/messages", text="x" * size)),
    ("a check or other", lambda desk, size: goal(desk, checks=["x" * size])),
    ("a path, glob", lambda desk, size: upload(desk, folder="x" * size)),
    ("a path, glob", lambda desk, size: desk.team.admin.api.post(f"/boards/{desk.board.pk}/clone", url="x" * size)),
    ("a path, glob", lambda desk, size: goal(desk, protect=["x" * size])),
    ("a name in an upload", lambda desk, size: upload(desk, folder="x" * size)),
    ("a name in an upload", lambda desk, size: upload(desk, [("é" * (size // 2), b"1")])),
    ("folders in an upload", lambda desk, size: upload(desk, folder="d/" * size)),
    ("the name of a role", lambda desk, size: goal(desk, role="x" * size)),
    ("checks, protected", lambda desk, size: goal(desk, checks=names(size))),
    ("checks, protected", lambda desk, size: goal(desk, protect=names(size))),
    ("checks, protected", lambda desk, size: goal(desk, mayChange=names(size))),
    ("hidden checks", lambda desk, size: goal(desk, hiddenChecks=[{"command": "true"}] * size)),
    ("files of one hidden", lambda desk, size: hiding(desk, dict.fromkeys(names(size), ""))),
    ("the text of those", lambda desk, size: hiding(desk, {"a": "x", "b": "x" * (size - 1)})),
    ("paths that one", lambda desk, size: goal(desk, protect=[f"{{{','.join(names(size))}}}"])),
    ("an axiom", lambda desk, size: configure(desk, axioms=["x" * size])),
    ("axioms, roles", lambda desk, size: configure(desk, axioms=names(size))),
]


def test_one_more_than_a_limit_gets_the_stated_status_and_the_figure(desk):
    stated, found = [], []
    for what, sending in SENDING:
        limit, status = row_of(what)
        response = sending(desk, limit + 1)
        figure, detail = str(limit << 20 if what == "a body" else limit), response.json().get("detail", "")
        stated.append((what, int(status), figure))
        found.append((what, response.status_code, figure if figure in detail.replace(",", "") else detail))
    assert [(one, other) for one, other in zip(found, stated, strict=True) if one != other] == []


def test_a_page_names_the_limit_too(desk):
    files = [SimpleUploadedFile(name, b"1") for name in names(101)]
    response = desk.team.member.web.post(reverse("upload", args=[desk.board.pk]), {"files": files})
    assert (response.status_code, "limit of 100 files" in response.text) == (422, True)
