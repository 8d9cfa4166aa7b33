"""Repositories that are not ours: on other machines, or in a person's folder."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import SplitResult, urlsplit

import httpx2
from django.utils.translation import gettext as _
from requests.utils import get_environ_proxies, select_proxy

from cybernetics import network
from cybernetics.errors import Invalid
from cybernetics.masking import shortened_at_word, storable
from gate.git import running
from gate.removal import remove_tree

CLONE_SECONDS = 600
PINS_ADDRESSES = (2, 37)  # an older git takes `http.curloptResolve`, and ignores it
PROTOCOLS = {"protocol.allow": "never", "protocol.http.allow": "always", "protocol.https.allow": "always"}
# A host that git could spell otherwise than we do would miss its pin.
PLAIN_HOST = re.compile(r"(?:[^@\\]*@)?(?:[\w-]+(?:\.[\w-]+)*|\[[0-9a-fA-F:.]+\])(?::\d*)?", re.ASCII)
# The git that serves a folder would run what that repository configures, and takes no setting from its caller.
SERVING = (
    "git -c 'safe.directory=*' -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.alternateRefsCommand=true "
    "-c protocol.allow=never -c receive.autoGc=false -c receive.denyCurrentBranch=refuse"
)
UNREACHABLE = re.compile(
    r"Failed to connect|Couldn't connect|Could not resolve|timed out|Connection re|Empty reply|early EOF|Recv failure"
    r"|Send failure|(?:error:|HTTP) (?:5\d\d|429|408)"
)
TURNED_AWAY = re.compile(r"could not read Username|Authentication failed|(?:error:|HTTP) 40[13]")


class Unreachable(Invalid):
    """Asking again later may succeed, with nobody's help."""


@dataclass(frozen=True)
class Remote:
    url: str
    settings: dict[str, str] = field(repr=False)
    is_folder: bool = False

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        return cls(str(folder), {"protocol.allow": "never", "protocol.file.allow": "always"}, is_folder=True)

    @classmethod
    def at(cls, url: str, *, anywhere: bool = False, header: str = "") -> Self:
        """Unless `anywhere`, git will reach only a public address that was tested, or a host the operator listed."""
        try:
            parts = urlsplit(url)
            proxy = select_proxy(url, get_environ_proxies(url)) if parts.hostname else None
            reach = {"protocol.file.allow": "always"} if anywhere else _confined(parts, has_proxy=bool(proxy))
            reach |= {"http.proxy": proxy} if proxy else {}
            return cls(url, PROTOCOLS | reach | ({"http.extraHeader": header} if header else {}))
        except network.PrivateAddress as error:
            mend = _("The server's operator can allow it in CYBERNETICS_PRIVATE_HOSTS.")
            raise Invalid(f"{error} {mend}") from None
        except httpx2.ConnectError as error:
            raise Unreachable(str(error)) from None
        except (running.GitError, ValueError) as error:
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

    def refs(self, name: str) -> dict[str, str]:
        """What the refs that end in `name` point to. A symbolic one is there twice: `ref: NAME` gives its target."""
        rows = (line.partition("\t") for line in self.run("ls-remote", "--symref", after=[name]).splitlines())
        return {f"ref: {ref}" if to.startswith("ref: ") else ref: to.removeprefix("ref: ") for to, _tab, ref in rows}

    def find(self, ref: str) -> tuple[str, str]:
        """The branch that `ref` is or stands for, and its commit."""
        if ref not in (found := self.refs(ref)):
            raise _missing(ref)
        return found.get(f"ref: {ref}", ref).removeprefix("refs/heads/"), found[ref]

    def run(
        self,
        command: str,
        *options: str,
        after: Sequence[str],
        git_dir: Path | None = None,
        settings: Mapping[str, str] = running.NO_VARIABLES,
    ) -> str:
        """A git command that talks to it. `after` follows the URL. A failure is a refusal that names the cause."""
        if self.is_folder:
            program = "receive-pack" if command == "push" else "upload-pack"
            options += (f"--{program}={SERVING} {program}",)
        variables = running.settings(
            {**self.settings, **settings, "http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
        )
        variables |= _trust_store() | {"GIT_NO_LAZY_FETCH": "1"} | ({"GIT_DIR": str(git_dir)} if git_dir else {})
        try:
            done = running.run(command, *options, "--", self.url, *after, variables=variables, seconds=CLONE_SECONDS)
        except running.GitError as error:
            raise _explained(error) from None
        return storable(os.fsdecode(done.output))


def _explained(error: running.GitError) -> Invalid:
    lines = [line for line in storable(str(error)).splitlines() if not line.startswith("hint:")]
    said = shortened_at_word(" ".join(lines), 700)
    if missing := re.search(r"couldn't find remote ref (\S+)", said):
        return _missing(missing[1])
    if isinstance(error, running.GitTimeout) or UNREACHABLE.search(said) or "too slow" in said:
        return Unreachable(_("The repository cannot be reached just now. %(cause)s") % {"cause": said})
    if TURNED_AWAY.search(said):
        return Invalid(_("The repository needs a token that is valid, and may read and write it. Give a new one."))
    if "remote rejected" in said:
        return Invalid(_("The repository refused the push. Is the branch protected? %(cause)s") % {"cause": said})
    return Invalid(said)


def _missing(ref: str) -> Invalid:
    if ref == "HEAD":
        return Invalid(_("The repository has no commit on a default branch. Push a first commit, or name a branch."))
    return Invalid(_("The repository has no branch “%(name)s”.") % {"name": ref.removeprefix("refs/heads/")})


def require_pinning() -> None:
    running.require(PINS_ADDRESSES, "Clones from a host that CYBERNETICS_PRIVATE_HOSTS does not list")


def _confined(parts: SplitResult, *, has_proxy: bool) -> dict[str, str]:
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Invalid(_("Give an http or https URL."))
    if not PLAIN_HOST.fullmatch(parts.netloc):
        raise Invalid(_("Write the host's name in plain letters, digits, dots and hyphens."))
    host, port = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    confined = {"http.followRedirects": "false"}
    if network.is_listed_private(host, port):
        return confined
    if has_proxy:
        # The proxy chooses the address, so nothing can be pinned. Behind one, a machine often resolves no outside name.
        with suppress(httpx2.ConnectError):
            network.public_addresses(host, port)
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
