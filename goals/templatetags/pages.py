"""The filters and tags of the pages' templates."""

from datetime import datetime

from django import template
from django.conf import settings
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from cybernetics.masking import visible
from cybernetics.models import Board
from gate.models import Repository
from gate.proof.results import Proof
from gate.sandbox.hosts import covers
from gate.setting_labels import CHOICES
from gate.workspace import environment_of, why_no_proxy
from goals import reverting
from goals.actions.deliver import deliverable
from goals.models import Goal, PauseReason, Proposal, Round, Routine, Status
from goals.pages import diffs, text, words
from goals.pages.views.repositories import RepositoryForm
from goals.projections.goals import proof_json
from goals.projections.history.labels import field_of
from goals.projections.shapes import Json
from goals.projections.standing import PLACE, Place
from goals.repositories.upstream import webhook_secret
from goals.routines import showing
from goals.routines.schedule import in_words

register = template.Library()
register.simple_tag(deliverable)
register.filter(text.money)
register.filter(text.short_number)
register.filter(text.duration)
register.filter(text.plain)
register.filter(text.with_code)
register.filter(text.arguments)
register.filter(visible)
register.filter(words.in_my_language)
register.filter(words.access_in_my_language)
register.filter(in_words)
register.filter(showing.next_times)
register.filter(reverting.has_changes)
register.filter(reverting.not_undone)
register.filter(diffs.by_file)
register.filter(diffs.lines_to_read)

LONG_LINES = 12
LONG_CHARACTERS = 600
TONES = {
    "good": ("met", "confirmed", "tested", "held-out", "landed", "merged", "passed", "pass"),
    "info": ("pending", "running", "pushed", "open", "self-tested", "checking", "started"),
    "warn": ("paused", "weak", "none", "undone", "review", "unproved"),
    "bad": ("failed", "closed", "fail"),
}
# The record keeps these names in English.
AGENTS = {"session agent": _("session agent"), "task agent": _("task agent"), "verifier": _("verifier")}
PROOF_LABELS = {
    "none": _("No proof"),
    "weak": _("Weak proof"),
    "self-tested": _("Proved by the agent’s tests"),
    "examined": _("Tested, and passed the exam"),
    "tested": _("Proved by your checks"),
    "held-out": _("Proved by hidden checks"),
}


@register.filter
def markdown(source: str | None) -> SafeString:
    return format_html('<div class="prose">{}</div>', text.markdown(source or ""))


@register.filter
def tone(state: str) -> str:
    return next((name for name, states in TONES.items() if state in states), "")


@register.filter
def when(moment: datetime) -> SafeString:
    """The page's script rewrites it in the reader's own time zone."""
    local = timezone.localtime(moment)
    exact, short = local.isoformat(timespec="seconds"), f"{local:%Y-%m-%d %H:%M}"
    return format_html('<time datetime="{0}" title="{0}" data-local-time>{1}</time>', exact, short)


@register.filter
def pause_label(reason: str) -> str:
    return str(dict(Status.choices + PauseReason.choices).get(reason, reason))


@register.filter
def asks_something(reason: str) -> bool:
    """Whether going on without an answer would only lead to the same pause."""
    return reason in (PauseReason.HUMAN_INPUT, PauseReason.QUESTIONABLE, PauseReason.STALLED)


@register.filter
def proof_of(goal: Goal, stored: Json | None) -> Json | None:
    """`stored` is its latest round's."""
    return proof_json(goal, stored) if goal.status in (Status.MET, Status.CONFIRMED) else None


@register.filter
def line_counts(stored: Json | None) -> dict[str, int]:
    """Returns how many changed lines a stored proof's map has of each kind. It is empty if there is no map."""
    proof = Proof.model_validate(stored) if stored else None
    if not (proof and proof.lines and proof.lines.changed):
        return {}
    held = sum(part.size for part in proof.parts if part.state == "held")
    return dict(proof.lines) | {"held": held, "inert": proof.lines.changed - proof.lines.to_read - held}


@register.filter
def proof_label(level: str) -> str:
    return str(PROOF_LABELS[level])


@register.filter
def agent_label(name: str) -> str:
    """Without a teammate's serial name. Any other name, such as a person's, stays as it is."""
    return str(AGENTS.get(name.partition(" teammate-")[0], name))


@register.filter
def proposer(proposal: Proposal) -> str:
    if proposal.by_agent_token:
        return _("%(person)s’s agent") % {"person": proposal.proposed_by}
    return agent_label(proposal.proposed_by)


@register.filter
def manner_label(value: str) -> str:
    """For a depth or an executor."""
    return str((CHOICES["depth"] | CHOICES["executor"]).get(value, value))


@register.filter
def note(stored: str | None) -> SafeString:
    """What the controller wrote, perhaps around a model's words or a command's output."""
    return text.with_code(words.in_my_language(stored))


@register.filter
def gist(stored: str | None, length: int) -> SafeString:
    """The same, on one line."""
    return text.with_code(Truncator(words.in_my_language(words.in_short(stored or ""))).chars(length))


@register.filter
def field_label(name: str) -> str:
    """For what a revision changed. An imported one may name anything."""
    return str(field_of("goal", name).label)


@register.filter
def file_name(path: str) -> str:
    return path.rpartition("/")[2]


@register.simple_tag
def posts(route: str, *arguments: object) -> SafeString:
    """The attributes of a form that is sent in place, once at a time, and that still works without scripts."""
    url = reverse(route, args=arguments)
    return format_html('method="post" action="{0}" hx-post="{0}" hx-swap="none" hx-sync="this:drop"', url)


@register.simple_tag
def state_of(goal: Goal) -> SafeString:
    """For a form that decides about a goal: the state that the person is looking at."""
    field = '<input type="hidden" name="{}" value="{}">'
    return format_html(field * 2, "round", goal.round_number, "status", goal.status)


@register.filter
def line_count(text: str) -> int:
    return len(text.splitlines())


@register.filter
def scrolls_if_long(text: str) -> SafeString:
    """The attributes of an element that keeps to a card's height, and that a keyboard can scroll."""
    is_long = len(text) > LONG_CHARACTERS or line_count(text) > LONG_LINES
    return SafeString('data-long tabindex="0"' if is_long else "")


@register.simple_tag
def refused_hosts(board: Board, round: Round) -> Json:
    """The hosts that the round was refused, each with whether the board allows it by now."""
    environment = environment_of(board)
    hosts = [(host, environment.network or covers(environment.hosts, host)) for host in round.refused_hosts]
    return {"hosts": hosts, "problem": why_no_proxy(board)}


@register.filter
def routines_of(board: Board) -> QuerySet[Routine]:
    return showing.listed(board.routines.all())


@register.simple_tag
def repository_form(repository: Repository | None = None) -> RepositoryForm:
    return RepositoryForm(repository=repository)


@register.simple_tag
def webhook_of(repository: Repository) -> dict[str, str]:
    path = reverse("repository_webhook", args=[repository.pk])
    return {"url": f"{settings.PUBLIC_URL}{path}", "secret": webhook_secret(repository.pk)}


@register.filter
def place_of(goal: Goal) -> Place | None:
    """Returns where the goal's work is, or None if it has none. A goal from `listed` needs no query."""
    place = goal.place if hasattr(goal, "place") else Goal.objects.values_list(PLACE, flat=True).get(pk=goal.pk)
    return Place(place) if place else None


@register.filter
def web_address(url: str) -> str:
    """What a forge gives as a link may be anything."""
    return url if url.startswith(("https://", "http://")) else ""
