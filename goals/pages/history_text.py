"""What the history's page says, as plain text: for the CSV, which has one line an event, and for the search index."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator

from django.conf import settings
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from cybernetics.audit.context import InContext
from cybernetics.masking import shortened
from cybernetics.models import Event
from goals.pages import words
from goals.projections.history.filters import EventFilter
from goals.projections.history.rows import Row

CELL_LENGTH = 16_000
"""Excel holds 32,767 UTF-16 units in a cell, and a character may take two."""
BYTE_ORDER_MARK = "\ufeff"  # tells a spreadsheet that this is UTF-8
# What a spreadsheet reads as a formula, and the apostrophe itself so that the escape can be undone.
ESCAPED = tuple("=+-@＝＋－＠\t\r\n '")


def as_sheet(form: EventFilter, batches: Iterable[list[Event]], site: str, language: str | None) -> Iterator[str]:
    """It is streamed after the request has ended, so it is told the request's language."""
    with translation.override(language):
        columns = _columns(site)
    yield BYTE_ORDER_MARK + _csv_lines([columns])
    for events in batches:
        with translation.override(language):
            lines = [[shortened(cell(row), CELL_LENGTH) for cell in columns.values()] for row in form.rows(events)]
        yield _csv_lines(lines)


def in_every_language(event: InContext) -> list[str]:
    """Returns what the page says of the event. It leaves out the board's title, which can change."""
    said = []
    for language, _name in settings.LANGUAGES:
        with translation.override(language):
            row = Row(event.event, event.goal_title, event.request)
            said += [row.sentence, *_details(row), words.access_in_my_language(row.call.get("access", ""))]
    return said


def _details(row: Row) -> list[str]:
    quoted = words.in_my_language(row.words) if row.event.actor_kind == "controller" else row.words
    return [quoted, *row.details] if quoted else row.details


def _csv_lines(lines: Iterable[Iterable[str]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    for line in lines:
        writer.writerow(f"'{cell}" if cell.startswith(ESCAPED) else cell for cell in line)
    return out.getvalue()


def _columns(site: str) -> dict[str, Callable[[Row], str]]:
    zone = timezone.get_default_timezone()
    states = {"altered": _("Altered"), "redacted": _("Redacted"), "after a gap": _("Follows a missing event")}
    return {
        f"{_('When')} ({zone})": lambda row: f"{row.event.at.astimezone(zone):%Y-%m-%d %H:%M:%S}",
        _("Who"): lambda row: row.event.actor_name,
        _("What happened"): lambda row: row.sentence,
        _("Board"): lambda row: row.board_title,
        _("Goal"): lambda row: row.goal_title,
        _("Command"): lambda row: row.call.get("command", ""),
        _("Access"): lambda row: words.access_in_my_language(row.call.get("access", "")),
        _("Outcome"): lambda row: row.outcome,
        _("Taken back by"): lambda row: row.taken_back.actor_name if row.taken_back else "",
        _("Details"): lambda row: "\n".join(_details(row)),
        _("Type"): lambda row: row.event.type,
        _("Kind of actor"): lambda row: row.event.actor_kind,
        _("Goal id"): lambda row: row.event.goal_id,
        _("Warning"): lambda row: states.get(row.state, ""),
        _("Link"): lambda row: site + row.url,
    }
