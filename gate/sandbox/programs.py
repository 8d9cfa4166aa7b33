"""A long-lived program in a sandbox, which the server talks to and can serve."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

from cybernetics.errors import Alive
from gate.sandbox.access import Access
from gate.sandbox.commands import lasting, start
from gate.sandbox.hosts import PROXY_AT
from gate.sandbox.jobs import Job
from gate.sandbox.output import Output
from gate.sandbox.plan import CannotStart
from gate.sandbox.sandbox import Sandbox
from gate.sandbox.site import Backend, Site

# Not 127.0.0.1, which goes through the proxy to the machine when a board lists it.
SERVED_AT = "127.0.0.2"
NEEDS_BUBBLEWRAP = (
    "An outside agent needs the bubblewrap sandbox, the only one that gives it a network of its own, and this server "
    "does not use it. The operator can install bubblewrap (`cybernetics doctor` says how), or use the built-in agent."
)


class Confined:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._job: Job | None = None
        self.errors = Output(sandbox.site.outputs, sandbox.site.masker)  # what it writes to standard error
        self.listener = sandbox.listeners[SERVED_AT]  # in the sandbox's network, so nothing else can connect to it

    def start(self, command: str, variables: Mapping[str, str]) -> socket.socket:
        """Starts the program, and returns the other end of its standard input and output."""
        direct = f"{SERVED_AT},{self._sandbox.variables['no_proxy']}"
        self._sandbox.variables |= {**variables, "no_proxy": direct, "NO_PROXY": direct}
        ours, its = socket.socketpair()
        with its:
            self._job = self._sandbox.leave_running(command, self.errors, its)
        return ours

    @property
    def exit_code(self) -> int | None:
        return self._job.exit_code if self._job else None

    @property
    def ended_because(self) -> str:
        """Why the whole sandbox was killed, if it was."""
        return self._sandbox.ended_because


@contextmanager
def confined(site: Site, alive: Alive) -> Iterator[Confined]:
    """Starts a sandbox for one program. Its processes end with the block, or as soon as `alive` says false."""
    if site.backend is not Backend.BUBBLEWRAP:
        raise CannotStart(NEEDS_BUBBLEWRAP)
    # Sharing the machine's network would open the listener to the machine.
    with lasting(replace(site, network=False, public_hosts=site.network, listens_at=(PROXY_AT, SERVED_AT))) as site:
        site = site.resolved
        site.prepare()
        with closing(start(site, Access(), alive)) as sandbox:
            try:
                yield Confined(sandbox)
            finally:
                if refused := list(sandbox.proxy.take_refused()):
                    site.on_refused_hosts(refused)
