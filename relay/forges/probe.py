"""Which forge a self-hosted address is, from what it answers to a stranger. No token is sent."""

from contextlib import closing
from urllib.parse import urlsplit

import httpx2

from relay.forges.address import API_PATHS, Address, Kind
from relay.forges.http import Answer, Api


def probe(address: Address) -> Address:
    """The address with its forge and API filled in, or as it was for plain git. Raises ForgeError if nobody answers."""
    if address.forge:
        return address
    parts = urlsplit(address.url)
    origin, segments = f"{parts.scheme}://{parts.netloc}", address.project.split("/")
    if len(segments) < 2:
        return address
    above = "/".join([origin, *segments[:-2]])
    places: list[tuple[Kind, str]] = [("gitea", above), ("github", above), ("gitlab", origin)]
    if len(segments) > 2:
        places.append(("gitlab", f"{origin}/{segments[0]}"))
    with closing(Api(origin)) as api:
        for kind, root in places:
            api_url = root + API_PATHS[kind]
            page = "/meta" if kind == "github" else "/version"
            if _is(kind, api.exchange("GET", httpx2.URL(api_url + page), None, {})):
                found = Address.parse(address.url, kind, api_url)
                return Address(found.url, found.project, address.branch, kind, api_url)
    return address


def _is(kind: Kind, answer: Answer) -> bool:
    """Each can be set to turn strangers away, and is then known by how it does so."""
    if kind == "github":
        return "x-github-request-id" in answer.headers or "x-github-enterprise-version" in answer.headers
    if kind == "gitlab":
        return answer.status == 401 and b'"401 Unauthorized"' in answer.body
    return (answer.status == 200 and answer.body.startswith(b'{"version"')) or (
        answer.status == 403 and b"Only signed in user" in answer.body
    )
