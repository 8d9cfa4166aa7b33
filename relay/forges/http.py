"""Requests to a forge's API: conditional, paged, within its rate limit, and failing only with a ForgeError."""

import hashlib
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from time import monotonic
from typing import Any

import httpx2
from django.utils.translation import gettext as _
from requests.utils import get_environ_proxies, prepend_scheme_if_needed, select_proxy

from cybernetics import network
from cybernetics.masking import storable
from relay.forges.errors import ForgeDown, ForgeError, Missing, Moved, NotPermitted, RateLimited, Rejected, TokenRefused

MOST_PAGES = 50
ANSWER_BYTES = 16 * 2**20
ANSWER_SECONDS = 60
CACHE_BYTES = 32 * 2**20
HEADER_BYTES = 4096  # of one answer, roughly
USUAL_WAIT, LONGEST_WAIT = 60, 3600
"""In seconds, after a rate limit: where the forge does not say, and whatever it says."""
CAUSE_SHOWN = 300


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx2.Headers
    body: bytes
    next_page: str = ""

    def json(self) -> Any:
        try:
            return json.loads(self.body, object_hook=_storable)
        except (ValueError, RecursionError):
            raise ForgeDown(_("The forge's answer is not JSON. Check the address of its API.")) from None


def _storable(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: storable(value) if isinstance(value, str) else value for name, value in fields.items()}


# Both are this process's own, and outlive a client, which lasts for one poll of a repository.
_limited_until: dict[str, datetime] = {}
_answers: dict[tuple[str, str], Answer] = {}
"""Those that came with an ETag, by caller and URL. The one that was used longest ago is first."""
_keeping = threading.Lock()


class Api:
    def __init__(self, url: str, token: str = "", headers: Mapping[str, str] | None = None) -> None:
        if not all("!" <= character <= "~" for character in token):
            raise TokenRefused(_("The token has a space or an unusual character in it. Paste it again."))
        self.url, self._token, self._origin = url, token, httpx2.URL(url)
        self.caller = hashlib.sha256(f"{url} {token}".encode()).hexdigest()
        port = self._origin.port or (443 if self._origin.scheme == "https" else 80)
        is_listed = network.is_listed_private(self._origin.host, port)
        proxy = select_proxy(url, get_environ_proxies(url))
        self._is_left_to_proxy = bool(proxy) and not is_listed
        self._client = network.client(
            allow_private=is_listed or bool(proxy),
            proxy=prepend_scheme_if_needed(proxy, "http") if proxy else None,
            headers={"user-agent": "Cybernetics", **(headers or {})},
        )
        if token:
            self._client.headers["authorization"] = f"Bearer {token}"

    def close(self) -> None:
        self._client.close()

    def get(self, path: str) -> Any:
        return self.ask("GET", httpx2.URL(self.url + path)).json()

    def send(self, method: str, path: str, **fields: Any) -> Any:
        return self.ask(method, httpx2.URL(self.url + path), fields).json()

    def follow(self, path: str) -> Answer:
        """Gets what may be redirected, once. The token goes along only within this API."""
        url = httpx2.URL(self.url + path)
        answer = self.exchange("GET", url, None, {})
        if location := answer.headers.get("location"):
            url = url.join(location)
            with closing(Api(str(url), self._token if str(url).startswith(f"{self.url}/") else "")) as there:
                answer = there.exchange("GET", url, None, {})
        if answer.status != HTTPStatus.OK:
            raise self._error(answer)
        return answer

    def query(self, query: str, **variables: str) -> Any:
        """Asks GitHub's GraphQL API, which tells of a failure in an answer that succeeds."""
        url = httpx2.URL(self.url.removesuffix("/v3") + "/graphql")
        answer = self.ask("POST", url, {"query": query, "variables": variables})
        if answer.json().get("errors"):
            raise self._error(replace(answer, status=HTTPStatus.FORBIDDEN))
        return answer.json()["data"]

    def each(
        self, path: str, query: Mapping[str, str], *, within: str = "", until_empty: bool = False
    ) -> Iterator[Any]:
        """The items of every page, read as they are needed. `within` names the list, where a page is an object."""
        url = httpx2.URL(self.url + path, params=query)
        for page in range(1, MOST_PAGES + 1):
            answer = self.ask("GET", url.copy_set_param("page", page) if until_empty else url)
            items = (answer.json()[within] if within else answer.json()) or ()
            yield from items
            if not (items if until_empty else answer.next_page):
                return
            if not until_empty:
                # Only the link's query is taken: the token goes nowhere else, and a forge may mistake its own name.
                url = url.copy_with(query=httpx2.URL(answer.next_page).query)
        message = _("A list on %(host)s is longer than the %(limit)s pages that are read.")
        raise ForgeError(message % {"host": self._origin.host, "limit": MOST_PAGES})

    def ask(self, method: str, url: httpx2.URL, fields: Mapping[str, Any] | None = None) -> Answer:
        if (until := _limited_until.get(self.caller)) and until > datetime.now(UTC):
            raise self._rate_limited(until)
        key = (self.caller, str(url))
        known = _answers.get(key) if method == "GET" else None
        answer = self.exchange(method, url, fields, {"if-none-match": known.headers["etag"]} if known else {})
        if known and answer.status == HTTPStatus.NOT_MODIFIED:
            answer = known
        if not 200 <= answer.status < 300:
            raise self._error(answer)
        if method == "GET" and "etag" in answer.headers:
            _keep(key, answer, page_size=url.params.get("per_page"))
        return answer

    def exchange(
        self, method: str, url: httpx2.URL, fields: Mapping[str, Any] | None, headers: Mapping[str, str]
    ) -> Answer:
        """One request, whatever the status of its answer."""
        host, body, deadline = {"host": self._origin.host}, bytearray(), monotonic() + ANSWER_SECONDS
        try:
            if self._is_left_to_proxy:
                with suppress(httpx2.ConnectError):  # behind a proxy, a machine often resolves no outside name
                    network.public_addresses(url.host, url.port)
            with self._client.stream(method, url, json=fields, headers=headers) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > ANSWER_BYTES or monotonic() > deadline:
                        raise ForgeDown(_("The answer from %(host)s was too long or too slow.") % host)
        except network.PrivateAddress as error:
            mend = _("The server's operator can allow it in CYBERNETICS_PRIVATE_HOSTS.")
            raise ForgeError(f"{error} {mend}") from None
        except httpx2.HTTPError as error:
            cause = self._shown(str(error) or type(error).__name__)
            raise ForgeDown(_("%(host)s could not be reached: %(cause)s") % (host | {"cause": cause})) from None
        next_page = response.links.get("next", {}).get("url", "")
        return Answer(response.status_code, response.headers, bytes(body), next_page)

    def _error(self, answer: Answer) -> ForgeError:
        try:
            said = answer.json()
            parts = [said.get(name) for name in ("message", "errors", "error", "error_description", "scope")]
        except (ForgeDown, AttributeError):
            parts = []
        cause = self._shown(" ".join(str(part) for part in parts if part) or f"HTTP {answer.status}")
        facts = {"host": self._origin.host, "cause": cause}
        spent = answer.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in answer.headers
        match answer.status:
            case status if status == 429 or (status == 403 and (spent or "rate limit" in cause.lower())):
                _limited_until[self.caller] = until = datetime.now(UTC) + _wait(answer.headers)
                return self._rate_limited(until)
            case 401:
                return TokenRefused(_("%(host)s refused the token. It may have expired: give a new one.") % facts)
            case 403:
                if needed := answer.headers.get("x-accepted-github-permissions"):
                    facts["cause"] = f"{cause} ({self._shown(needed)})"
                return NotPermitted(_("The token lacks a permission on %(host)s: %(cause)s") % facts)
            case 404 | 410:
                return Missing(_("%(host)s did not find it. Check the address, and that the token may see it.") % facts)
            case status if status < 400:
                return Moved(_("%(host)s says that the repository has moved. Give its new address.") % facts)
            case status if status >= 500 or status == 408:
                return ForgeDown(_("%(host)s is out of order: %(cause)s") % facts)
        return Rejected(_("%(host)s refused: %(cause)s") % facts)

    def _rate_limited(self, until: datetime) -> RateLimited:
        message = _("The token has reached its rate limit on %(host)s, until %(time)s UTC.")
        return RateLimited(message % {"host": self._origin.host, "time": f"{until:%H:%M}"}, until)

    def _shown(self, text: str) -> str:
        return " ".join(storable(text.replace(self._token or "\0", "…")).split())[:CAUSE_SHOWN]


def _keep(key: tuple[str, str], answer: Answer, page_size: str | None) -> None:
    """Remembers an answer, and forgets the oldest ones that no longer fit."""
    if page_size and not answer.next_page:
        page = answer.json()
        # A last page that is full keeps its ETag when another comes after it, and the new link would be missed.
        if isinstance(page, list) and str(len(page)) == page_size:
            return
    with _keeping:
        _answers.pop(key, None)
        _answers[key] = answer
        while sum(len(kept.body) + HEADER_BYTES for kept in _answers.values()) > CACHE_BYTES:
            del _answers[next(iter(_answers))]


def _wait(headers: httpx2.Headers) -> timedelta:
    """How long a rate limit lasts."""
    after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    seconds: float = USUAL_WAIT
    if after.isdecimal():
        seconds = float(after)
    elif reset.isdecimal() and headers.get("x-ratelimit-remaining") == "0":
        seconds = float(reset) - datetime.now(UTC).timestamp()
    return timedelta(seconds=min(max(seconds, 1), LONGEST_WAIT))
