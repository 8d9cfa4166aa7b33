"""From bytes to checked records. Whatever is broken is named and left out."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from django.utils.translation import gettext as _
from pydantic import ValidationError

from cybernetics.errors import Invalid, Refusal, TooLarge, describe
from cybernetics.masking import Masker
from goals.exchange.records import Record

FILE_BYTES = 50 * 1024 * 1024
NESTING = 50
ERRORS_NAMED = 3

R = TypeVar("R", bound=Record)


@dataclass
class Problems:
    """One line for each thing that did not arrive as it was written."""

    lines: list[str] = field(default_factory=list)

    def note(self, where: str, text: object) -> None:
        # Names come from the files, and must not steer the terminal.
        self.lines.append("".join(char if char.isprintable() else "\ufffd" for char in f"{where}: {text}"))

    def skip(self, where: str, cause: object) -> None:
        self.note(_("Skipped %(what)s") % {"what": where}, cause)

    @contextmanager
    def skipping(self, where: str) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.skip(where, refusal)
        except ValidationError as error:
            self.skip(where, describe(error.errors()[:ERRORS_NAMED]))
        except RecursionError:
            self.skip(where, _too_deep())


def text_of(path: Path, limit: int = FILE_BYTES) -> str:
    """Reads a file. Bytes that are not text become surrogates, so that one broken line does not lose the others."""
    try:
        if not path.is_file():
            raise Invalid(_("It is not a file."))
        if path.stat().st_size > limit:
            raise TooLarge(_("It is larger than %(limit)s MB.") % {"limit": limit // 1024**2})
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except OSError as error:
        raise Invalid(error.strerror) from None
    except UnicodeError:
        raise _not_text() from None


def lines_of(path: Path) -> list[tuple[str, str]]:
    """Returns the place and text of each line that is not blank. `splitlines` would also split a JSON string."""
    lines = enumerate(text_of(path).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    return [(_("%(file)s, line %(line)s") % {"file": path.name, "line": n}, line) for n, line in lines if line.strip()]


def parsed(text: str) -> Any:
    try:
        return json.loads(text.encode(), parse_int=_number, parse_float=_number)
    except UnicodeError:
        raise _not_text() from None
    except json.JSONDecodeError as error:
        raise Invalid(_("It is not JSON. %(cause)s") % {"cause": error}) from None


def checked(kind: type[R], value: Any, masker: Masker) -> R:
    if not isinstance(value, dict):
        raise Invalid(_("It is not a JSON object."))
    refuse_deep_nesting(value)
    return kind.model_validate(masker.clean(value), strict=True)


def refuse_deep_nesting(value: object, levels: int = NESTING) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise _too_deep()
        for item in value.values() if isinstance(value, dict) else value:
            refuse_deep_nesting(item, levels - 1)


def _number(digits: str) -> int | float:
    """Reads a number as JavaScript does: 2.0 is 2, and one with too many digits spoils only its own record."""
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def _not_text() -> Invalid:
    return Invalid(_("It is not UTF-8 text. Save it as UTF-8."))


def _too_deep() -> Invalid:
    return Invalid(_("It is nested more than %(limit)s levels deep.") % {"limit": NESTING})
