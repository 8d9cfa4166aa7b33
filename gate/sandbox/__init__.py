"""Runs an agent's commands where they can reach only what they were given. See docs/running-a-server/sandbox.md."""

from gate.sandbox.access import Access
from gate.sandbox.caps import Caps
from gate.sandbox.commands import lasting, run_command
from gate.sandbox.description import describe_shell, hosts_problem
from gate.sandbox.detection import SandboxUnavailable, detect_backend, problem_with
from gate.sandbox.sandbox import CommandResult
from gate.sandbox.site import Backend, Mode, Site
