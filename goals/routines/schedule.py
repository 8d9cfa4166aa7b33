"""When a cron expression fires. Across a change of the clocks, it is as in Debian's cron.

A fixed time that the clocks skip fires just after the gap, and one that they repeat fires once. An expression whose
minute or hour begins with `*` keeps its pace.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.errors import Invalid
from cybernetics.masking import storable

LEAST_MINUTES = 5
TIMES_TESTED = 600  # two days of the closest schedule that is allowed
YEARS_TESTED = 30  # by then each date has fallen on each day of the week
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def times_after(cron: str, zone: str, moment: datetime) -> Iterator[datetime]:
    """In UTC, since local times compare by their clock face."""
    times = (each.astimezone(UTC) for each in CronSim(cron, moment.astimezone(ZoneInfo(zone)))) if cron else ()
    # In an hour that comes twice, cronsim offers a time of the first once more.
    return (each for each in times if each > moment)


def valid_cron(given: str) -> str:
    """Blank is no schedule."""
    limits.within("cron", given, limits.TITLE)
    cron = SHORTHANDS.get(given.strip().lower()) or " ".join(storable(given).split())
    if not cron:
        return ""
    if len(cron.split()) != 5:
        raise Invalid(_("cron: give five fields (minute, hour, day, month, day of the week), such as 0 9 * * 1-5."))
    now = timezone.now()
    try:
        soon = takewhile(lambda each: each.year <= now.year + YEARS_TESTED, CronSim(cron, now))
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        refusal = _("cron: in “%(cron)s”, the field %(field)s is not valid, or never occurs.")
        raise Invalid(refusal % {"cron": cron, "field": field}) from None
    if not (times := list(islice(soon, TIMES_TESTED))):
        raise Invalid(_("cron: “%(cron)s” never fires, since there is no such day.") % {"cron": cron})
    for first, second in pairwise(times):
        if second - first < timedelta(minutes=LEAST_MINUTES):
            raise Invalid(
                _("cron: a routine runs at most every %(least)s minutes, and this would at %(first)s and %(second)s.")
                % {"least": LEAST_MINUTES, "first": f"{first:%H:%M}", "second": f"{second:%H:%M}"}
            )
    return cron


def valid_zone(name: str) -> str:
    if name not in zones():
        refusal = _("timezone: “%(name)s” is not a known time zone. Give one such as Asia/Shanghai or UTC.")
        raise Invalid(refusal % {"name": storable(name[: limits.NAME])})
    return name


@cache
def zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})
