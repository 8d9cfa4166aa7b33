from django import template
from django.db.models import QuerySet

from cybernetics.models import Board
from goals.models import Routine
from goals.routines import showing, words

register = template.Library()
register.filter(words.in_words)
register.filter(showing.next_times)
register.filter(showing.count_broken)

TONES = {"checking": "info", "passed": "good", "started": "info", "failed": "bad"}


@register.filter
def routines_of(board: Board) -> QuerySet[Routine]:
    return showing.listed(board.routines.all())


@register.filter
def outcome_tone(outcome: str) -> str:
    return TONES.get(outcome, "")
