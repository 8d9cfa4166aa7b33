"""Which events a page or an export shows."""

from datetime import date, datetime, time, timedelta
from typing import Any, cast

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import connection
from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.access import Actor, boards_of
from cybernetics.models import Event, Organisation
from goals.models import Goal

SUGGESTIONS = 500
# Hops through an index from one value to the next, where DISTINCT would read every event.
DISTINCT = """
    WITH RECURSIVE found(value) AS (
        SELECT MIN({column}) FROM cybernetics_event WHERE organisation_id = %s
        UNION ALL
        SELECT (SELECT MIN({column}) FROM cybernetics_event WHERE organisation_id = %s AND {column} > found.value)
        FROM found WHERE found.value IS NOT NULL
    ) SELECT value FROM found WHERE value IS NOT NULL LIMIT %s
"""


def _day(label: Any) -> forms.DateField:
    bounds = [MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(2999, 12, 31))]
    return forms.DateField(label=label, required=False, validators=bounds, widget=forms.DateInput({"type": "date"}))


class EventFilter(forms.Form):
    board = forms.ChoiceField(label=_("Board"), required=False)
    goal = forms.CharField(label=_("Goal"), required=False, widget=forms.TextInput({"placeholder": "cyb-…"}))
    actor = forms.CharField(label=_("Actor"), required=False, widget=forms.TextInput({"list": "actors"}))
    type = forms.CharField(label=_("Type"), required=False, widget=forms.TextInput({"list": "types"}))
    since = _day(_("From"))
    until = _day(_("To"))

    def __init__(self, actor: Actor, organisation: Organisation, data: QueryDict) -> None:
        super().__init__(data)
        self.organisation = organisation
        self.boards = dict(
            boards_of(actor).filter(organisation=organisation).order_by("title").values_list("pk", "title")
        )
        cast(forms.ChoiceField, self.fields["board"]).choices = [("", _("All")), *self.boards.items()]

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("since") and given.get("until") and given["since"] > given["until"]:
            self.add_error("until", _("The last day is before the first."))
        if given.get("goal"):
            board = Goal.objects.filter(pk=given["goal"]).values_list("board", flat=True).first()
            if board not in self.boards or given.get("board") not in ("", board):
                self.add_error("goal", _("There is no such goal here."))
            given["board"] = board

    @property
    def chosen(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.cleaned_data.items() if value}

    @property
    def chain_ids(self) -> list[str]:
        board = self.cleaned_data["board"]
        return [board] if board else [self.organisation.chain_id, *self.boards]

    def events(self, older_than: Event | None = None) -> QuerySet[Event]:
        """Newest first. Only the narrowest of goal, board and organisation is asked for, which picks the index."""
        given = self.cleaned_data
        if given["goal"]:
            events = Event.objects.filter(goal_id=given["goal"])
        elif given["board"]:
            events = Event.objects.filter(board_id=given["board"])
        else:
            events = Event.objects.filter(organisation=self.organisation)
        if older_than:
            # First, because SQLite seeks by the first upper bound that it is given.
            events = events.filter(at__lte=older_than.at).exclude(at=older_than.at, pk__gte=older_than.pk)
        return events.filter(self.conditions()).order_by("-at", "-id")

    def conditions(self) -> Q:
        given = self.cleaned_data
        lookups = {
            "actor_name": given["actor"],
            "type": given["type"],
            "at__gte": given["since"] and _midnight(given["since"]),
            "at__lt": given["until"] and _midnight(given["until"] + timedelta(days=1)),
        }
        return Q(**{lookup: value for lookup, value in lookups.items() if value})

    def suggestions(self) -> dict[str, list[str]]:
        return {"actors": self._distinct("actor_name"), "types": self._distinct("type")}

    def _distinct(self, column: str) -> list[str]:
        with connection.cursor() as cursor:
            cursor.execute(DISTINCT.format(column=column), [self.organisation.pk, self.organisation.pk, SUGGESTIONS])
            return [value for (value,) in cursor.fetchall()]


def _midnight(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.min))
