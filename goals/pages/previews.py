"""What the page shows of one file: its text, or a picture. Anything else is only a download."""

import base64
import re
from dataclasses import dataclass, field

from django.utils.safestring import SafeString

from cybernetics.masking import visible
from goals.pages import colours

MOST_BYTES = 5 * 2**20
LINES = 5_000
CHARACTERS = 500_000
# No SVG, which can hold a script. It is shown as the text that it is.
PICTURES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}


@dataclass(frozen=True)
class Preview:
    lines: list[SafeString] = field(default_factory=list)
    cut: bool = False
    picture: str = ""
    """A data: address, so that no route serves a workspace's file with a type that a browser would show."""


def preview_of(path: str, content: bytes) -> Preview:
    for kind, start in PICTURES.items():
        if re.match(start, content, re.S):
            return Preview(picture=f"data:image/{kind};base64,{base64.b64encode(content).decode()}")
    if not content or b"\0" in content:
        return Preview()
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    lines = visible(text[:CHARACTERS]).removesuffix("\n").split("\n")
    cut = len(text) > CHARACTERS or len(lines) > LINES
    return Preview(colours.coloured(path, lines[:LINES], colours.deadline()), cut)
