"""From what a person pastes to where a repository and its forge's API are."""

import re
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import SplitResult, unquote, urlsplit

import httpx2
from django.utils.translation import gettext as _

from cybernetics.errors import Invalid

Kind = Literal["github", "gitlab", "gitea"]

API_PATHS: dict[Kind, str] = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
KNOWN_HOSTS: dict[str, Kind] = {
    "github.com": "github",
    "gitlab.com": "gitlab",
    "gitea.com": "gitea",
    "codeberg.org": "gitea",
}
LONGEST = 500

_SCP = re.compile(r"[\w.-]+@([\w.-]+):/?(.*)")
_HOST = re.compile(r"(?:[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])(?::\d+)?", re.ASCII)
_SEGMENT = re.compile(r"(?!(?:\.|%2[eE])+$)[\w.~+%@-]+", re.ASCII)
# What a browser shows after a repository's own path. Where the forge is not known, the first two give it away.
_PAGES: tuple[tuple[Kind | None, str], ...] = (
    ("gitlab", r"(?P<path>.+?)/-(?:/tree/(?P<branch>.+)|/.*)?"),
    ("gitea", r"(?P<path>.+?/.+?)/src/branch/(?P<branch>.+)"),
    (None, r"(?P<path>[^/]+/[^/]+)/(?:tree/(?P<branch>.+)|blob/.+|(?:issues|pulls?)(?:/\d.*)?)"),
)


@dataclass(frozen=True)
class Address:
    url: str
    """What git clones. Parsing it again, with the same forge and API, gives the same address but for the branch."""
    project: str
    """`owner/name`, or a GitLab project's whole path."""
    branch: str = ""
    """Set where the address showed one."""
    forge: Kind | None = None
    """None if neither the caller nor the address says. `probe.probe` asks the host."""
    api_url: str = ""

    @classmethod
    def parse(cls, pasted: str, forge: Kind | None = None, api_url: str = "") -> Self:
        """Raises Invalid. GitLab under a sub-path needs `api_url`, since that path looks like a group."""
        parts = _split(_as_https(pasted.strip()))
        host = "github.com" if parts.netloc == "www.github.com" else parts.netloc
        origin = f"{parts.scheme}://{host}"
        path, branch, forge = _without_page(parts.path.strip("/"), forge or KNOWN_HOSTS.get(host))
        segments = path.removesuffix(".git").split("/")
        if not all(map(_SEGMENT.fullmatch, segments)) or (forge and len(segments) < 2):
            raise Invalid(_("Give the address of a repository, such as https://github.com/owner/name."))
        if forge is None:
            return cls(f"{origin}/{path}", "/".join(segments), branch)

        whole = "/".join(segments)
        if api_url:
            api_url = _split(api_url.strip()).geturl().rstrip("/")
        if forge == "gitlab":
            api_url = api_url or origin + API_PATHS[forge]
            sub_path = urlsplit(api_url).path.removesuffix(API_PATHS[forge])
            project = f"/{whole}".removeprefix(f"{sub_path}/").lstrip("/")
        else:
            project = "/".join(segments[-2:])
            if forge == "github" and (host == "github.com" or host.endswith(".ghe.com")):
                api_url = api_url or f"https://api.{host}"
            api_url = api_url or "/".join([origin, *segments[:-2]]) + API_PATHS[forge]
        return cls(f"{origin}/{whole}.git", project, branch, forge, api_url)


def _as_https(pasted: str) -> str:
    if scp := _SCP.fullmatch(pasted):
        return f"https://{scp[1]}/{scp[2]}"
    if ssh := re.fullmatch(r"ssh://(?:[\w.-]+@)?([\w.-]+)(?::\d+)?/(.*)", pasted):
        return f"https://{ssh[1]}/{ssh[2]}"
    return f"https://{pasted}" if re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?/", pasted) else pasted


def _split(url: str) -> SplitResult:
    """No refusal repeats the URL, which may hold a password."""
    unusable = Invalid(_("Give an http or https URL."))
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 (reading it checks it)
        httpx2.URL(url)
    except (ValueError, httpx2.InvalidURL):
        raise unusable from None
    if "@" in parts.netloc:
        raise Invalid(_("Take the user name and password out of the address, and give the token by itself."))
    if parts.scheme not in ("http", "https") or not _HOST.fullmatch(parts.netloc.lower()):
        raise unusable
    if len(url) > LONGEST:
        raise Invalid(_("An address can have at most %(limit)s characters.") % {"limit": LONGEST})
    return parts._replace(netloc=parts.netloc.lower(), query="", fragment="")


def _without_page(path: str, forge: Kind | None) -> tuple[str, str, Kind | None]:
    """A clone URL shows no page, so a project that is itself named like one can be given by that."""
    for kind, pattern in () if path.endswith(".git") else _PAGES:
        applies = forge in (None, kind) or (kind is None and forge != "gitlab")
        if applies and (page := re.fullmatch(pattern, path)):
            return page["path"], unquote(page["branch"] or ""), forge or kind
    if forge == "github":  # it is never under a sub-path
        path = "/".join(path.split("/")[:2])
    return path, "", forge
