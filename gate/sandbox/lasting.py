from collections.abc import Iterator
from contextlib import contextmanager

from gate.sandbox.site import Site


@contextmanager
def lasting(site: Site) -> Iterator[Site]:
    """The site for one agent's run."""
    yield site
