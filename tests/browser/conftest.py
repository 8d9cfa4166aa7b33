"""One real `serve` and one Chromium for all the browser tests."""

import json

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.looking import connected
from tests.support.installation import Installation
from tests.support.scripts import ScriptedModel
from tests.support.services import CHROMIUM

PATIENCE_MS = 30_000
SLUG = "team"


class Site:
    """The server as one test sees it. Whatever it does not do in a page, the admin does through the API."""

    def __init__(self, served, browser, api):
        self.url, self.home, self.root, self.model, self.slug = served.url, served.home, served.root, served.model, SLUG
        self.errors, self.expected_errors = [], []
        self._served, self._browser, self._api = served, browser, api

    def open(self, person, address):
        context = self._browser.new_context()
        context.set_default_timeout(PATIENCE_MS)
        context.add_cookies([{"name": "sessionid", "value": self._served.people["sessions"][person], "url": self.url}])
        context.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        context.on("weberror", lambda thrown: self.errors.append(str(thrown.error)))
        page = context.new_page()
        page.goto(self.url + address)
        return connected(page)

    def post(self, address, **body):
        response = self._api.post(f"/api/v1{address}", data=body)
        assert response.ok, response.text()
        return response.json()

    def patch(self, address, **body):
        response = self._api.patch(f"/api/v1{address}", data=body)
        assert response.ok, response.text()

    def new_board(self):
        return f"/boards/{self.post('/boards', title='Release')['id']}/"

    def hide_boards(self):
        """So that the members' inboxes are empty for the next test."""
        for board in self._api.get("/api/v1/boards?limit=500").json()["items"]:
            if board["members"] or not board["private"]:
                self.patch(f"/boards/{board['id']}", private=True, members=[])


@pytest.fixture(scope="package")
def served(tmp_path_factory, blank):
    with ScriptedModel() as model, Installation(tmp_path_factory.mktemp("served"), model, like=blank) as installation:
        installation.root = tmp_path_factory.mktemp("root")
        set_up = f"from tests.browser.people import set_up; set_up({SLUG!r}, {str(installation.root)!r})"
        installation.people = json.loads(installation.command("shell", "-v0", "-c", set_up).stdout)
        installation.serve()
        yield installation


@pytest.fixture(scope="package")
def playwright():
    """Not for longer: while it runs, this thread has an event loop, in which Django refuses to query."""
    if not CHROMIUM:
        pytest.skip("There is no chromium on the PATH.")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="package")
def browser(playwright):
    return playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def site(playwright, browser, served):
    """Fails the test if any page logged an error that the test did not expect."""
    served.model.reset()
    bearer = {"Authorization": f"Bearer {served.people['token']}"}
    site = Site(served, browser, playwright.request.new_context(base_url=served.url, extra_http_headers=bearer))
    yield site
    for context in browser.contexts:
        context.close()
    site.hide_boards()
    assert [error for error in site.errors if not any(each in error for each in site.expected_errors)] == []
