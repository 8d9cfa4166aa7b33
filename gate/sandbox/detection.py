"""Finds out which sandbox works here, by running a command in it."""

import os
import tempfile
from functools import cache
from pathlib import Path

from gate.sandbox.caps import Caps
from gate.sandbox.commands import run_command
from gate.sandbox.site import Backend, Mode, Site

VARIABLE = "CYBERNETICS_SANDBOX"


class SandboxUnavailable(Exception):
    """The sandbox that the operator chose cannot be used."""


def detect_backend() -> Backend:
    chosen = os.environ.get(VARIABLE, "").strip().lower()
    if not chosen:
        return next(backend for backend in Backend if not problem_with(backend))
    if chosen not in tuple(Backend):
        raise SandboxUnavailable(f"{VARIABLE} is {chosen!r}, but must be one of: {', '.join(Backend)}.")
    if problem := problem_with(Backend(chosen)):
        raise SandboxUnavailable(f"{VARIABLE} asks for {chosen}, which does not work here. {problem}")
    return Backend(chosen)


@cache
def problem_with(backend: Backend) -> str:
    """Why this backend cannot be used, or nothing if it can."""
    if backend is Backend.NONE:
        return ""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder, "workspace")
        workspace.mkdir()
        # Without caps, or one set too low would make the server choose a weaker sandbox.
        site = Site(workspace, workspace, Path(folder, "private"), Mode.WRITE, backend, caps=Caps())
        result = run_command(site, "true", timeout=60, alive=lambda: True)
    return "" if result.exit_code == 0 else result.start_error or f"A trial command failed. {result.output}"
