"""Finds the line of a goal's work that a person's note is about."""

from django.utils.translation import gettext as _

from cybernetics.errors import Invalid
from cybernetics.masking import StreamMasker, shortened, visible
from gate.snapshots import Snapshot
from gate.workspace import masker_of, store_of
from goals.inputs import LineNote
from goals.models import Goal
from goals.reverting import last_measured

LONGEST_QUOTE = 300


def quote_line(goal: Goal, note: LineNote) -> str:
    """Returns the note's file, line number and line, as the goal's work was last measured, with secrets masked."""
    round = last_measured(goal)
    files = round and (round.base if note.removed else round.after)
    content = store_of(goal.board).read(Snapshot.parse(files), note.path) if files else None
    masked = StreamMasker(masker_of(goal.board), keep_lines=True).feed(content or b"", last=True)
    lines = masked.removesuffix(b"\n").split(b"\n") if masked else []
    if note.line > len(lines):
        raise Invalid(_("notes: this work has no line %(line)s in a file “%(path)s”.") % dict(note))
    line = shortened(visible(lines[note.line - 1].decode(errors="replace").strip()), LONGEST_QUOTE)
    return f"{visible(note.path)}, {'removed line' if note.removed else 'line'} {note.line}: `{line}`"
