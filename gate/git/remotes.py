"""Repositories on other machines."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import SplitResult, urlsplit

import httpcore2
from django.utils.translation import gettext as _

from cybernetics import network
from cybernetics.errors import Invalid
from cybernetics.masking import storable
from gate.git import running
from gate.removal import remove_tree

CLONE_SECONDS = 600
PINS_ADDRESSES = (2, 37)  # an older git takes `http.curloptResolve`, and ignores it
PROTOCOLS = {"protocol.allow": "never", "protocol.http.allow": "always", "protocol.https.allow": "always"}
# A host that git could spell otherwise than we do would miss its pin.
PLAIN_HOST = re.compile(r"(?:[^@\\]*@)?(?:[\w-]+(?:\.[\w-]+)*|\[[0-9a-fA-F:.]+\])(?::\d*)?", re.ASCII)


@dataclass(frozen=True)
class Remote:
    url: str
    settings: dict[str, str]

    @classmethod
    def at(cls, url: str, *, anywhere: bool = False) -> Self:
        """Unless `anywhere`, git will reach only a public address that was tested, or a host the operator listed."""
        try:
            parts = urlsplit(url)
            return cls(url, PROTOCOLS | ({"protocol.file.allow": "always"} if anywhere else _confined(parts)))
        except (network.PrivateAddress, httpcore2.ConnectError, running.GitError, ValueError) as error:
            raise Invalid(str(error)) from None

    @property
    def shown(self) -> str:
        """The URL without its credentials."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def clone(self, folder: Path) -> None:
        """The credentials are used once, and stored nowhere."""
        variables = running.settings(self.settings) | _trust_store()
        try:
            options = ("--quiet", "--no-hardlinks", "--", self.url, str(folder))
            running.run("clone", *options, variables=variables, seconds=CLONE_SECONDS)
            running.run("remote", "set-url", "--", "origin", self.shown, variables={"GIT_DIR": str(folder / ".git")})
        except running.GitTimeout:
            raise Invalid(_("The clone took more than %(seconds)s seconds.") % {"seconds": CLONE_SECONDS}) from None
        except running.GitError as error:
            parts = urlsplit(self.url)
            secret = parts.password or parts.username or "\0"  # a token is often given as the name alone
            cause = storable(str(error).removeprefix("git clone failed: ")).replace(secret, "…")
            raise Invalid(_("git could not clone it: %(cause)s") % {"cause": cause[-500:]}) from None
        remove_tree(folder / ".git" / "logs")


def require_pinning() -> None:
    running.require(PINS_ADDRESSES, "Clones from a host that CYBERNETICS_PRIVATE_HOSTS does not list")


def _confined(parts: SplitResult) -> dict[str, str]:
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Invalid(_("Give an http or https URL."))
    if not PLAIN_HOST.fullmatch(parts.netloc):
        raise Invalid(_("Write the host's name in plain letters, digits, dots and hyphens."))
    host, port = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    confined = {"http.followRedirects": "false"}
    if network.is_listed_private(host, port):
        return confined
    address = network.public_addresses(host, port)[0]
    if address == host:
        return confined
    require_pinning()
    return confined | {"http.curloptResolve": f"{host}:{port}:{f'[{address}]' if ':' in address else address}"}


def _trust_store() -> dict[str, str]:
    """Git reads neither of OpenSSL's variables. With none set, it has the machine's certificates by itself."""
    names = {"GIT_SSL_CAINFO": "SSL_CERT_FILE", "GIT_SSL_CAPATH": "SSL_CERT_DIR"}
    return {ours: path for ours, usual in names.items() if (path := os.environ.get(ours) or os.environ.get(usual))}
