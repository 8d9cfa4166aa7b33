"""Text that is written to a forge."""

import hashlib
import re

from cybernetics.masking import shortened_at_word
from gate.proof.markdown import inert

ADDRESSED = re.compile(r"\s*/cybernetics(?:[\s:,]+|\Z)(.*)", re.IGNORECASE | re.DOTALL)
_MARKER = re.compile(r"<!-- cybernetics:(\S+) -->\s*\Z")
_SECTION = re.compile(r"<!-- cybernetics:(\w+):(\w+) -->(.*?)<!-- cybernetics:end:\2 -->", re.DOTALL)


def inert_line(text: str, limit: int = 200) -> str:
    """Returns the text as one line of Markdown that does nothing on a forge. It is shortened first."""
    return inert(shortened_at_word(text, limit))


def quoted(text: str) -> str:
    """Inert, and in a block quote, so that it cannot pass for our own words."""
    return "\n".join(f"> {line}".rstrip() for line in inert(text).splitlines())


def marked(text: str, marker: str) -> str:
    return f"{text}\n\n<!-- cybernetics:{marker} -->"


def marker_of(text: str) -> str:
    return found[1] if (found := _MARKER.search(text)) else ""


def fingerprint(text: str) -> str:
    """Returns a hash that tells whether a person has edited the text. A forge may change its white space."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:12]


def section(name: str, text: str) -> str:
    """Returns the text between hidden marks, by which `with_section` finds it again."""
    return f"<!-- cybernetics:{name}:{fingerprint(text)} -->\n\n{text}\n\n<!-- cybernetics:end:{fingerprint(text)} -->"


def with_section(body: str, name: str, text: str) -> str | None:
    """Returns the body with a new text in that section. None if a person has edited the section, or removed it."""
    for found in _SECTION.finditer(body):
        if found[1] == name and found[2] == fingerprint(found[3]):
            return body[: found.start()] + section(name, text) + body[found.end() :]
    return None
