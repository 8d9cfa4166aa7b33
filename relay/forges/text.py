"""Text that is written to a forge."""

import re

from cybernetics.masking import shortened_at_word
from gate.proof.markdown import inert

_COMMAND = re.compile(r"\s*/cybernetics[\s:,](.*)", re.IGNORECASE | re.DOTALL)
_MARKER = re.compile(r"<!-- cybernetics:(\S+) -->\s*\Z")


def inert_line(text: str, limit: int = 200) -> str:
    """Returns the text as one line of Markdown that does nothing on a forge. It is shortened first."""
    return inert(shortened_at_word(text, limit))


def quoted(text: str) -> str:
    """Inert, and in a block quote, so that it cannot pass for our own words."""
    return "\n".join(f"> {line}".rstrip() for line in inert(text).splitlines())


def command_in(text: str) -> str:
    """What a comment asks of us, if it is addressed to us."""
    return found[1].strip() if (found := _COMMAND.match(text)) else ""


def marked(text: str, marker: str) -> str:
    return f"{text}\n\n<!-- cybernetics:{marker} -->"


def marker_of(text: str) -> str:
    return found[1] if (found := _MARKER.search(text)) else ""
