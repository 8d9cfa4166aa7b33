"""One sandbox for all the commands of an agent's run."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from gate.removal import remove_tree
from gate.sandbox.sandbox import Sandbox
from gate.sandbox.site import Site


@dataclass(eq=False)
class Lasting:
    # New for each run, so that a worker which wakes after losing its round removes only its own.
    tmp_name: str = field(default_factory=lambda: f"tmp-{secrets.token_hex(4)}")
    sandbox: Sandbox | None = None  # started by the first command that needs it

    def end(self) -> None:
        sandbox, self.sandbox = self.sandbox, None
        if sandbox:
            sandbox.close()


@contextmanager
def lasting(site: Site) -> Iterator[Site]:
    """A site whose commands share /tmp and background processes until the block ends. Run them on one thread."""
    for left_by_a_crash in site.private.glob("tmp-*"):
        remove_tree(left_by_a_crash)
    run = Lasting()
    site = replace(site, lasting=run)
    try:
        yield site
    finally:
        run.end()
        if site.tmp:
            remove_tree(site.tmp)
