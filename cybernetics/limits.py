"""Limits on what people and programs send. docs/limits.md lists them."""

from collections.abc import Sized

from django.utils.translation import gettext as _

from cybernetics.errors import Invalid, TooLarge

TITLE = 200
NAME = 64
TEXT = 100_000  # an objective, brief, subgoal, answer or message
COMMAND = 10_000
PATH = 1_000
LIST_ITEMS = 100  # checks, protected paths, axioms, attachments
UPLOAD_BYTES = 100 * 1024 * 1024
PAGE_ITEMS = 500


def within(field: str, value: Sized, limit: int) -> None:
    if len(value) > limit:
        raise TooLarge(
            _("%(field)s is too long: its length is %(length)s, and the limit is %(limit)s.")
            % {"field": field, "length": f"{len(value):,}", "limit": f"{limit:,}"}
        )


def required(field: str, text: str | None, limit: int) -> str:
    if not text or not text.strip():
        raise Invalid(_("%(field)s must not be empty.") % {"field": field})
    within(field, text, limit)
    return text.strip()


LISTED_GOALS = 1_000  # by the goal tool; the goals route pages through the rest
