"""Any cron expression as a sentence, in the reader's language."""

from collections.abc import Callable, Iterable, Set
from datetime import datetime
from itertools import groupby

from cronsim import CronSim
from django.utils.dates import MONTHS, WEEKDAYS
from django.utils.text import capfirst, get_text_list
from django.utils.translation import gettext as _

MOST_TIMES_NAMED = 6


def in_words(cron: str) -> str:
    if not cron:
        return _("Only when it is called")
    fields = CronSim(cron, datetime.min)
    days, times = _days(fields), _times(fields)
    if not days and _names_its_times(fields):
        days = _("every day")
    parts = [_("in %(months)s") % {"months": _ranges(fields.months, _month)} if len(fields.months) < 12 else "", days]
    sentence = times
    for part in filter(None, reversed(parts)):
        sentence = _("%(wider)s, %(narrower)s") % {"wider": part, "narrower": sentence}
    return str(capfirst(sentence))


def _names_its_times(fields: CronSim) -> bool:
    return len(fields.hours) * len(fields.minutes) <= MOST_TIMES_NAMED


def _times(fields: CronSim) -> str:
    hours, minutes = sorted(fields.hours), sorted(fields.minutes)
    if _names_its_times(fields):
        return _("at %(times)s") % {"times": _all(f"{hour:02}:{minute:02}" for hour in hours for minute in minutes)}
    past, hour_step = _all(f":{minute:02}" for minute in minutes), _step(hours, 24)
    if step := _step(minutes, 60):
        pace = _("every %(count)s minutes") % {"count": step}
    elif hour_step > 1:
        return _("every %(count)s hours at %(minutes)s") % {"count": hour_step, "minutes": past}
    else:
        pace = _("every hour at %(minutes)s") % {"minutes": past}
    if hour_step == 1:
        return pace
    spans = _all(f"{run[0]:02}:{minutes[0]:02}–{run[-1]:02}:{minutes[-1]:02}" for run in _runs(hours))
    return _("%(pace)s during %(spans)s") % {"pace": pace, "spans": spans}


def _days(fields: CronSim) -> str:
    """Nothing, for every day."""
    dates, weekdays = _dates(fields.days), _weekdays(fields.weekdays)
    both = {"dates": dates, "weekdays": weekdays}
    if not (dates and weekdays):
        return dates or weekdays if fields.day_and else ""
    return _("%(dates)s, but only %(weekdays)s") % both if fields.day_and else _("%(dates)s and %(weekdays)s") % both


def _dates(days: Set[int]) -> str:
    plain = {day for day in days if day > 0}
    if len(plain) == 31:
        return ""
    named = [_("day %(numbers)s") % {"numbers": _ranges(plain, str)}] if plain else []
    named += [_("the last day")] * (CronSim.LAST in days) + [_("the last weekday")] * (CronSim.LAST_WEEKDAY in days)
    return _("on %(days)s of the month") % {"days": _all(named)}


def _weekdays(days: Set[int | tuple[int, int]]) -> str:
    plain = {day or 7 for day in days if isinstance(day, int)}
    if len(plain) == 7:
        return ""
    named = [_("every %(weekdays)s") % {"weekdays": _ranges(plain, _weekday)}] if plain else []
    ordinals = {1: _("1st"), 2: _("2nd"), 3: _("3rd"), 4: _("4th"), 5: _("5th"), CronSim.LAST: _("final")}
    for day, which in sorted(each for each in days if isinstance(each, tuple)):
        named.append(_("on the %(nth)s %(weekday)s of the month") % {"nth": ordinals[which], "weekday": _weekday(day)})
    return _all(named)


def _weekday(number: int) -> str:
    return str(WEEKDAYS[(number - 1) % 7])


def _month(number: int) -> str:
    return str(MONTHS[number])


def _step(values: list[int], cycle: int) -> int:
    """If they go round the whole cycle evenly from 0, the distance between them."""
    step = values[1] if len(values) > 1 else 0
    return step if step and cycle % step == 0 and values == list(range(0, cycle, step)) else 0


def _runs(values: Iterable[int]) -> list[list[int]]:
    consecutive = groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0])
    return [[value for _index, value in run] for _offset, run in consecutive]


def _ranges(values: Iterable[int], name: Callable[[int], str]) -> str:
    named: list[str] = []
    for run in _runs(values):
        ends = {"first": name(run[0]), "last": name(run[-1])}
        named += [_("%(first)s to %(last)s") % ends] if len(run) > 2 else map(name, run)
    return _all(named)


def _all(items: Iterable[str]) -> str:
    return str(get_text_list(list(items), _("and")))
