"""The card's script, in a real browser and under the content security policy."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright
from pytest_django.live_server_helper import LiveServer

from cybernetics.access import TERMINAL
from cybernetics.actions.config import update_settings
from cybernetics.actions.providers import add_provider
from cybernetics.config import stored_values
from tests.admin.forms import url_of
from tests.support.model_server import ModelServer, fail
from tests.support.services import CHROMIUM

pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="needs chromium"), pytest.mark.processes]
PATIENCE_MS = 30_000


@pytest.fixture
def browse(team):
    """Runs `steps(page)` on the card, in a thread: Django refuses queries beside Playwright's event loop."""
    server = LiveServer("localhost")
    cookies = [{"name": name, "value": kept.value, "url": server.url} for name, kept in team.admin.web.cookies.items()]
    faults = []

    def run(steps):
        with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
            page = browser.new_page()
            page.context.add_cookies(cookies)
            page.on("pageerror", faults.append)
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.goto(server.url + url_of(team.organisation.config))
            steps(page)

    def browse(steps):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(run, steps).result()
        assert faults == []

    yield browse
    server.stop()


def shows(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, timeout=PATIENCE_MS)


def edit_the_card(page):
    shows(page, "#provider-faults", "dead: Its models could not be listed.")
    shows(page, ".field-task_agent_model .unlisted", "does not list this model")
    shows(page, ".field-verify_agent_model .unlisted", "does not list this model")
    expect(page.locator(".field-triage_agent_model .unlisted")).to_have_count(0)
    expect(page.locator("#id_session_model-suggestions [value='own/scripted']")).to_have_count(1)
    page.locator(".field-task_agent_model").get_by_role("button", name="Clear").click()

    page.get_by_text("Add another Role").click()
    page.fill("[name=roles-0-name]", "review")
    page.fill("[name=roles-0-model]", "own/scripted")

    page.select_option("[name=gate_mode]", "denylist")
    page.uncheck("[name=gated_tools][value=bash]")
    expect(page.locator("[name=gated_tools][value='*']")).not_to_be_checked()
    shows(page, "#gate-preview", "with no verifier: bash.")

    page.uncheck("[name=gate_allowlist][value=read]")
    page.check("[name=gate_allowlist][value='*']")
    expect(page.locator("[name=gate_allowlist][value=read]")).to_be_checked()

    page.get_by_role("button", name="Save").click()
    shows(page, ".messagelist", "changed successfully")


def test_the_card_previews_suggests_warns_and_saves(team, model, provider, browse):
    models = {"sessionModel": "own/scripted", "verifyAgentModel": "own/retired", "triageAgentModel": "dead/any"}
    update_settings(team.organisation, models | {"taskAgentModel": "retired"}, actor=team.admin.actor)
    with ModelServer() as dead:
        dead.models = fail(503)
        address = {"kind": "openai-compatible", "base_url": dead.url, "allow_private": True}
        add_provider(team.organisation, "dead", **address, actor=TERMINAL)
        browse(edit_the_card)

    assert stored_values(team.organisation.pk) == models | {
        "gateMode": "denylist",
        "gatedTools": ["write", "edit"],
        "roles": {"review": {"provider": "", "model": "own/scripted"}},
    }
