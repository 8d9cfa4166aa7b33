"""Which events a page, the API or an export shows."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, cast

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from cybernetics import limits
from cybernetics.access import Actor, boards_of
from cybernetics.audit import index
from cybernetics.audit.index import Search, words_of
from cybernetics.errors import Invalid, NotFound
from cybernetics.models import Chain, Event, Organisation
from goals.models import Goal
from goals.projections.history.rows import Row, rows_of
from goals.projections.history.sentences import SENTENCES

CATCH_UP_SECONDS = 10
# Hops through an index from one name to the next, where DISTINCT would read every event.
ACTORS = """
    WITH RECURSIVE found(name) AS (
        SELECT MIN(actor_name) FROM cybernetics_event WHERE organisation_id = %s
        UNION ALL
        SELECT (SELECT MIN(actor_name) FROM cybernetics_event WHERE organisation_id = %s AND actor_name > found.name)
        FROM found WHERE found.name IS NOT NULL
    ) SELECT name FROM found WHERE name IS NOT NULL
"""


def _day(label: Any) -> forms.DateField:
    bounds = [MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(2999, 12, 31))]
    return forms.DateField(label=label, required=False, validators=bounds, widget=forms.DateInput({"type": "date"}))


class EventFilter(forms.Form):
    q = forms.CharField(
        label=_("Search"),
        required=False,
        max_length=limits.SEARCH,
        widget=forms.SearchInput({"placeholder": _("A command, a person, a title…")}),
    )
    board = forms.ChoiceField(label=_("Board"), required=False)
    goal = forms.CharField(label=_("Goal"), required=False, widget=forms.TextInput({"placeholder": _("Title or id")}))
    actor = forms.CharField(label=_("Who"), required=False, widget=forms.TextInput({"list": "actors"}))
    type = forms.CharField(label=_("Type"), required=False, widget=forms.TextInput({"list": "types"}))
    since = _day(_("From"))
    until = _day(_("To"))

    def __init__(self, actor: Actor, organisation: Organisation, data: Mapping[str, Any]) -> None:
        super().__init__(data)
        self.organisation = organisation
        self.unindexed = 0
        self.boards = dict(
            boards_of(actor).filter(organisation=organisation).order_by("title").values_list("pk", "title")
        )
        cast(forms.ChoiceField, self.fields["board"]).choices = [("", _("All")), *self.boards.items()]

    def clean_q(self) -> str:
        query: str = self.cleaned_data["q"]
        if len(words := words_of(query)) > limits.SEARCH_WORDS:
            message = _("A search has at most %(most)s words. Double quotes make one of a phrase.")
            raise forms.ValidationError(message, params={"most": limits.SEARCH_WORDS})
        return query if words else ""

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("since") and given.get("until") and given["since"] > given["until"]:
            self.add_error("until", _("The last day is before the first."))
        if given.get("goal"):
            self.goals = self._goals_named(given["goal"], [given["board"]] if given.get("board") else list(self.boards))
            boards = set(self.goals.values_list("board", flat=True))
            if not boards:
                self.add_error("goal", _("There is no such goal here."))
            elif len(boards) == 1:
                given["board"] = boards.pop()

    def require_valid(self) -> None:
        if not self.is_valid():
            raise Invalid(" ".join(f"{name}: {errors[0]}" for name, errors in self.errors.items()))

    @property
    def chosen(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.cleaned_data.items() if value}

    @property
    def chain_ids(self) -> list[str]:
        board = self.cleaned_data["board"]
        return [board] if board else [self.organisation.chain_id, *self.boards]

    @property
    def chains(self) -> QuerySet[Chain]:
        return Chain.objects.filter(pk__in=self.chain_ids)

    def event(self, **lookups: Any) -> Event:
        found = Event.objects.filter(**lookups).first()
        if not found or found.organisation_id != self.organisation.pk or found.board_id not in (None, *self.boards):
            raise NotFound(_("There is no such event."))
        return found

    def newest(self, count: int, *, before: str = "") -> list[Event]:
        """`before` is the id of an event. A search goes by id, and any other list by time."""
        given = self.cleaned_data
        older_than = self.event(pk=before if before.isdecimal() and len(before) < 19 else 0) if before else None
        # Only the narrowest of goal, board and organisation is asked for, which picks the index.
        if given["goal"]:
            events = Event.objects.filter(goal_id__in=self.goals.values("pk"))
        elif given["board"]:
            events = Event.objects.filter(board_id=given["board"])
        else:
            unseen = self.organisation.boards.exclude(pk__in=self.boards).values_list("pk", flat=True)
            events = Event.objects.filter(organisation=self.organisation).exclude(board__in=list(unseen))
        if given["q"]:
            return self._found(events.filter(self._conditions), older_than.pk if older_than else None, count)
        if older_than:
            # First, because SQLite seeks by the first upper bound that it is given.
            events = events.filter(at__lte=older_than.at).exclude(at=older_than.at, pk__gte=older_than.pk)
        return list(events.filter(self._conditions).order_by("-at", "-id")[:count])

    def exported(self) -> QuerySet[Event]:
        """To be read along `chains`, which keep it to what the reader sees."""
        goal = Q(goal_id__in=self.goals.values("pk")) if self.cleaned_data["goal"] else Q()
        return Event.objects.filter(self._conditions, goal, self._search().condition if self.cleaned_data["q"] else Q())

    def rows(self, events: Sequence[Event]) -> list[Row]:
        return rows_of(events, self.organisation.slug, self.boards)

    def suggestions(self) -> dict[str, list[str]]:
        """Not taken from the events, since some are on boards that the reader cannot see."""
        members = self.organisation.memberships.order_by("user__username").values_list("user__username", flat=True)
        types = sorted({key.partition("/")[0] for key in SENTENCES})
        return {"actors": list(members[: limits.PAGE_ITEMS]), "types": types}

    def _goals_named(self, typed: str, boards: list[str]) -> QuerySet[Goal]:
        """Returns the goal with this id, or else those with this title, or else those that have it in their title."""
        goals = Goal.objects.filter(board__in=boards).order_by()
        for exact in (goals.filter(pk=typed), goals.filter(title__iexact=typed)):
            if exact.exists():
                return exact
        return goals.filter(title__icontains=typed)

    def _found(self, events: QuerySet[Event], before: int | None, count: int) -> list[Event]:
        given, search = self.cleaned_data, self._search()
        scope = index.chain_term(given["board"]) if given["board"] else index.organisation_term(self.organisation.pk)
        return search.newest(events, self.chains, scope, [given["actor"], given["type"], given["goal"]], before, count)

    def _search(self) -> Search:
        self.unindexed = index.catch_up(self.chains, CATCH_UP_SECONDS)
        return Search(self.cleaned_data["q"], self.boards)

    @cached_property
    def _conditions(self) -> Q:
        given = self.cleaned_data
        lookups = {
            "actor_name__in": given["actor"] and self._spellings(given["actor"]),
            "type": given["type"],
            "at__gte": given["since"] and _midnight(given["since"]),
            "at__lt": given["until"] and _midnight(given["until"] + timedelta(days=1)),
        }
        return Q(**{lookup: value for lookup, value in lookups.items() if value})

    def _spellings(self, name: str) -> list[str]:
        with connection.cursor() as cursor:
            cursor.execute(ACTORS, [self.organisation.pk] * 2)
            wanted = index.folded(name)
            return [stored for (stored,) in cursor.fetchall() if index.folded(stored) == wanted] or [name]


def _midnight(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.min))
