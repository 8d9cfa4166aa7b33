"""Diffs to read, and files to download."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from cybernetics.access import Actor
from cybernetics.errors import NotFound
from cybernetics.web.files import download
from gate.workspace import attachments_of
from goals.lookups import get_goal, get_on_a_board, get_round
from goals.models import Message
from goals.pages.responses import view
from goals.projections.downloads import artifact_bytes, patch_chunks

DIFF_LINES = 3000
LINE_CLASSES = {"+": "good", "-": "bad", "@": "info"}


@view("GET")
def diff(request: HttpRequest, actor: Actor, goal_id: str, round_number: int) -> HttpResponse:
    round = get_round(get_goal(actor, goal_id), round_number)
    lines = round.patch.removesuffix("\n").split("\n")
    cut = len(lines) > DIFF_LINES or bool(round.diff and round.diff["truncated"])
    return render(request, "pages/goal/diff.html", {"lines": _classed(lines[:DIFF_LINES]), "cut": cut})


@view("GET")
def patch(request: HttpRequest, actor: Actor, goal_id: str, round_number: int | None = None) -> HttpResponse:
    goal = get_goal(actor, goal_id)
    round = None if round_number is None else get_round(goal, round_number)
    name = f"{goal.pk}-round-{round.number}" if round else goal.pk
    return download(f"{name}.patch", b"".join(patch_chunks(goal, round)))


@view("GET")
def artifact(request: HttpRequest, actor: Actor, goal_id: str, round_number: int, index: int) -> HttpResponse:
    return download(*artifact_bytes(get_round(get_goal(actor, goal_id), round_number), index))


@view("GET")
def attachment(request: HttpRequest, actor: Actor, message_id: int, index: int) -> HttpResponse:
    message = get_on_a_board(actor, Message.objects.all(), message_id)
    try:
        file = attachments_of(message.board) / message.attachments[index]
        return download(file.name, file.read_bytes())
    except (IndexError, FileNotFoundError):
        raise NotFound(_("That message has no such file.")) from None


def _classed(lines: list[str]) -> list[tuple[str, str]]:
    classed, in_hunk = [], False
    for line in lines:
        if line.startswith("diff --git "):
            in_hunk = False
            classed.append(("heading", line))
        elif in_hunk := in_hunk or line.startswith("@@"):
            classed.append((LINE_CLASSES.get(line[:1], ""), line))
        elif not line.startswith(("index ", "--- ", "+++ ")):
            classed.append(("muted", line))
    return classed
