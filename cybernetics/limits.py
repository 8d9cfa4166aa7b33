"""Limits on what people and programs send. docs/reference/limits.md lists them."""

from collections.abc import Sized

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation, TooManyFieldsSent, TooManyFilesSent
from django.utils.translation import gettext as _

from cybernetics.errors import Invalid, Refusal, TooLarge

TITLE = 200
NAME = 64
TEXT = 100_000  # an objective, brief, subgoal, answer or message
COMMAND = 10_000
REASON = 10_000  # for a decision on an approval or a proposal
PATH = 1_000
LIST_ITEMS = 100  # checks, protected paths, axioms, attachments
PLANNED_GOALS = 50
HIDDEN_CHECKS = 20
HIDDEN_FILES = 1_000  # of one hidden check
HIDDEN_TEXT = 2_000_000  # in those files together
UPLOAD_BYTES = 100 * 1024 * 1024
UNPACKED_BYTES = 500 * 1024 * 1024  # of one upload
UNPACKED_ITEMS = 20_000  # files, folders and links
FILE_NAME_BYTES = 255
PAGE_ITEMS = 500
TOKEN_DAYS = 3_650
SEARCH = 1_000
SEARCH_WORDS = 50
LISTED_GOALS = 1_000  # by the goal tool; the goals route pages through the rest


class NameTooLong(SuspiciousOperation):
    """Raised while a request is read, with the name of one of its files."""


def long_name(name: str) -> Invalid:
    message = _("The name “%(name)s…” is too long: it has %(length)s bytes, and the limit is %(limit)s.")
    return Invalid(message % {"name": name[:40], "length": len(name.encode()), "limit": FILE_NAME_BYTES})


def within(field: str, value: Sized, limit: int) -> None:
    if len(value) > limit:
        raise TooLarge(
            _("%(field)s is too long: its length is %(length)s, and the limit is %(limit)s.")
            % {"field": field, "length": f"{len(value):,}", "limit": f"{limit:,}"}
        )


def refusal_of(error: BaseException) -> Refusal | None:
    """Returns a refusal that gives the figure, if the error is for a limit that Django enforces. Otherwise None."""
    if isinstance(error, RequestDataTooBig):
        message = _("The request is over the limit of %(limit)s bytes.")
        return TooLarge(message % {"limit": f"{settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,}"})
    if isinstance(error, TooManyFilesSent):
        message = _("That is more than the limit of %(limit)s files at once. Send them in parts, or as an archive.")
        return Invalid(message % {"limit": settings.DATA_UPLOAD_MAX_NUMBER_FILES})
    if isinstance(error, NameTooLong):
        return long_name(str(error))
    if isinstance(error, TooManyFieldsSent):
        message = _("The request has more than the limit of %(limit)s fields.")
        return Invalid(message % {"limit": f"{settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,}"})
    return None


def required(field: str, text: str | None, limit: int) -> str:
    if not text or not text.strip():
        raise Invalid(_("%(field)s must not be empty.") % {"field": field})
    within(field, text, limit)
    return text.strip()
