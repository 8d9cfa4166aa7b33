"""Runs an agent's commands where they can reach only what they were given. See docs/sandbox.md."""

from gate.sandbox.access import Access
from gate.sandbox.commands import CommandResult, run_command
from gate.sandbox.detection import SandboxUnavailable, detect_backend, problem_with
from gate.sandbox.site import Backend, Mode, Site
from gate.sandbox.views import remove_tree

__all__ = [
    "Access",
    "Backend",
    "CommandResult",
    "Mode",
    "SandboxUnavailable",
    "Site",
    "detect_backend",
    "problem_with",
    "remove_tree",
    "run_command",
]
