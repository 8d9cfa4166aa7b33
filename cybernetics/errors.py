"""Refusals. Actions raise them; the API, the pages, the terminal and the agents each show the message."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

Alive = Callable[[], bool]
"""Asked now and then during long work. Once it says false, the work stops with `Interrupted`."""


class Refusal(Exception):
    """A request that was not carried out, and stored nothing. The message names the cause."""

    status = 400


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class TooFast(Refusal):
    status = 429


class Interrupted(Exception):
    """Work stopped in the middle: it was cancelled, or its lease was lost."""


@contextmanager
def naming(field: str) -> Iterator[None]:
    """Puts the field's name before the message of any refusal."""
    try:
        yield
    except Refusal as refusal:
        raise type(refusal)(f"{field}: {refusal}") from None


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one line that names each field."""
    causes = [(".".join(map(str, error["loc"])), _cause(error)) for error in errors]
    return "; ".join(f"{field}: {cause}" if field else cause for field, cause in causes)


def _cause(error: Mapping[str, Any]) -> str:
    from django.utils.translation import gettext as _  # Here, so that `llm` imports without Django.

    match error["type"], error.get("ctx"):
        case "string_pattern_mismatch", _pattern:
            return _("It is empty or too long, or has a character that is not allowed in it.")
        case "greater_than", {"gt": int() | float() as limit}:
            return _("It must be greater than %(limit)s.") % {"limit": f"{limit:,.15g}"}
        case "less_than_equal", {"le": int() | float() as limit}:
            return _("It can be at most %(limit)s.") % {"limit": f"{limit:,.15g}"}
    return str(error["msg"]).removeprefix("Value error, ")
