"""Reads the `/cybernetics` commands that people write on a forge."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from relay.forges.text import ADDRESSED

COMMIT = re.compile(r"\b[0-9a-f]{40,64}\b")
GUESSES = ("help", "status", "stop", "retry", "approve", "allow", "accept", "confirm", "continue", "cancel", "prove")
"""What people try as a command, or where it does not apply. None of them is work for an agent."""


@dataclass(frozen=True)
class Command:
    text: str
    """All that follows `/cybernetics`."""
    word: str = ""
    """The command's word. Empty if the text is a request in the writer's own words."""
    mistake: str = ""
    """What to reply, if it looks like a command and is none."""


def read_command(comment: str, words: Sequence[str]) -> Command | None:
    """Returns None unless the comment begins with `/cybernetics`. One of the `words` must be alone on its line."""
    if not (found := ADDRESSED.match(comment)):
        return None
    text = found[1].strip()
    line = text.partition("\n")[0].lower().rstrip(".! \r").split()
    if len(line) == 1 and line[0] in words:
        return Command(text, word=line[0])
    if not line or (len(line) <= 2 and get_close_matches(line[0], [*words, *GUESSES], cutoff=0.8)):
        known = ", ".join(f"`{word}`" for word in words)
        advice = f"After `/cybernetics`, write only one of {known}, or else a sentence that says what you want."
        return Command(text, mistake=f"That is not a command. {advice}")
    return Command(text)


def read_proof_command(comment: str) -> Command | None:
    """Reads a comment on someone else's pull request, where a command may also name a commit."""
    return read_command(COMMIT.sub("", comment), ("prove", "fix"))
