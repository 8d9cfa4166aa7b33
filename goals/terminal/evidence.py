"""`run --evidence`."""

import os
import shlex
from pathlib import Path

from django.conf import settings

from cybernetics import envelopes
from cybernetics.access import TERMINAL
from cybernetics.actions.keys import private_key_of, public_key_of
from cybernetics.actions.organisations import local_organisation
from cybernetics.errors import Invalid
from goals.evidence import evidence_of
from goals.models import Goal


def destination(file: Path, *, quick: bool) -> Path:
    """Refuses what cannot work before any tokens are spent."""
    if quick:
        raise Invalid("--evidence cannot go with --quick, which measures no files. Leave one of them out.")
    if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise Invalid(f"--evidence: {file} cannot be written. Name a file in a folder that exists.")
    private_key_of(local_organisation(), actor=TERMINAL)
    return file.resolve()


def save(goal: Goal, file: Path) -> str:
    """Gives what to tell the person."""
    organisation, signed = goal.board.organisation, envelopes.as_file(evidence_of(goal, TERMINAL))
    key = settings.HOME / f"{organisation.slug}-public-key.pem"
    if os.path.realpath(file) != str(file):  # in the workspace, an agent could point it anywhere
        raise Invalid(f"The goal is met, but its evidence was not saved: the way to {file} now has a symbolic link.")
    try:
        key.write_text(public_key_of(organisation, actor=TERMINAL))
        file.write_bytes(signed)
    except OSError as error:
        raise Invalid(f"The goal is met, but its evidence could not be saved: {error}.") from None
    command = shlex.join(["cybernetics", "evidence", "verify", str(file), "--key", str(key)])
    return f"Saved the evidence. Its public key is in the data directory:\n  {command}"
