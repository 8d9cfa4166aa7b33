"""GitHub, GitLab and Gitea (or Forgejo) behind one interface, `base.Forge`. Only HTTP: nothing here is stored."""

from relay.forges.address import Address
from relay.forges.base import Forge


def connect(address: Address, token: str) -> Forge:
    """The client for an address whose forge is known. Makes no request; use it in a `with`, to close it."""
    raise NotImplementedError
