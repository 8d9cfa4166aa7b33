"""Diffs to read, and files to download."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from cybernetics import envelopes
from cybernetics.access import Actor
from cybernetics.actions.keys import public_key_of
from cybernetics.errors import NotFound
from cybernetics.models import Organisation
from cybernetics.web.files import download
from gate.workspace import attachments_of
from goals.evidence import evidence_of
from goals.models import Goal, Message, Round
from goals.pages.diffs import by_file, lines_to_read
from goals.pages.responses import view
from goals.projections.downloads import artifact_bytes, patch_bytes, screenshot_bytes
from goals.projections.work import work_of


@view("GET")
def diff(request: HttpRequest, actor: Actor, goal: Goal, round: Round) -> HttpResponse:
    stored = round.diff and round.diff | {"patch": round.patch}
    files = by_file({"diff": stored, "sides": round.after and (goal.board, round.before, round.after)})
    return render(request, "pages/goal/diff.html", {"files": files, "unfolded": True})


@view("GET")
def whole_diff(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    select = lines_to_read if "to-read" in request.GET else by_file
    return render(request, "pages/goal/diff.html", {"files": select(work_of(goal))})


@view("GET")
def patch(request: HttpRequest, actor: Actor, goal: Goal, round: Round | None = None) -> HttpResponse:
    name = f"{goal.pk}-round-{round.number}" if round else goal.pk
    return download(f"{name}.patch", patch_bytes(goal, round))


@view("GET")
def evidence(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    return download(f"{goal.pk}-evidence.json", envelopes.as_file(evidence_of(goal, actor)))


@view("GET")
def public_key(request: HttpRequest, actor: Actor, organisation: Organisation) -> HttpResponse:
    return download(f"{organisation.slug}.pem", public_key_of(organisation, actor=actor).encode())


@view("GET")
def artifact(request: HttpRequest, actor: Actor, goal: Goal, round: Round, index: int) -> HttpResponse:
    return download(*artifact_bytes(round, index))


@view("GET")
def screenshot(request: HttpRequest, actor: Actor, goal: Goal, round: Round, name: str) -> HttpResponse:
    return HttpResponse(*screenshot_bytes(round, name))


@view("GET")
def attachment(request: HttpRequest, actor: Actor, message: Message, index: int) -> HttpResponse:
    try:
        file = attachments_of(message.board) / message.attachments[index]
        return download(file.name, file.read_bytes())
    except (IndexError, FileNotFoundError):
        raise NotFound(_("That message has no such file.")) from None
