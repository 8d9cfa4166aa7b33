"""GitHub, GitLab and Gitea (or Forgejo) behind one interface, `base.Forge`. Only HTTP: nothing here is stored."""

from datetime import datetime

from relay.forges.address import Address, Kind
from relay.forges.base import Forge
from relay.forges.gitea import Gitea
from relay.forges.github import GitHub
from relay.forges.gitlab import GitLab

CLIENTS: dict[Kind, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}


def connect(address: Address, token: str, read_since: datetime | None = None) -> Forge:
    """The client for an address whose forge is known. Makes no request; use it in a `with`, to close it."""
    assert address.forge
    return CLIENTS[address.forge](address, token, read_since)
