"""Every page, in both themes and at phone width."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import button, serious_findings
from tests.plans.making import planned
from tests.support.model_server import call
from tests.support.scripts import report, steps, verdict

pytestmark = [pytest.mark.browser, pytest.mark.once]
LONG = "Unbroken" * 24


def addresses(site):
    """After giving each page something to show."""
    board, unmet = site.new_board(), [{"criterion": "It is short", "pass": False, "evidence": LONG}]
    site.model.task = steps(call("write", path="notes.txt", content=LONG), report(LONG, artifacts=["notes.txt", LONG]))
    met = site.post(f"{board}tool", title="Met", checks=["test -s notes.txt"])["goalId"]
    site.model.verify = steps(verdict(met=False, criteria=unmet, gaps=[LONG]))
    site.model.session = steps(call("ask_user_question", question="Which?", options=["This", "That"]))
    first = site.post(f"{board}tool", title="First", checks=["true", f"echo {LONG}; false"])["goalId"]
    site.model.task = steps(call("bash", command=f"echo {LONG}", network=True, reason="To fetch it"))
    second = site.post(f"{board}tool", action="revise", goalId=first, title=LONG, reason="Longer")["goalId"]
    site.post(f"{board}messages", text=LONG)
    site.post(f"{board}routines", title=LONG, checks=[f"echo {LONG}"], cron="0 9 1 1 *", watch=True)
    plan = site.post(f"{board}tool", action="plan", title=LONG, goals=planned(a="", b="a"))["proposalId"]
    page = site.open("admin", f"{board}?tab=control")
    expect(button(page, "Allow once")).to_be_visible()
    expect(button(page, "That")).to_be_visible()
    run = page.get_by_role("link", name="Task agent").last.get_attribute("href")
    goals = [f"/goals/{met}/", f"/goals/{first}/", f"/goals/{second}/", f"/goals/{second}/revise/", f"/plans/{plan}/"]
    tabs = ("", "?tab=control", "?tab=routines", "routines/new/", "settings/", "access/")
    boards = [board + rest for rest in (*tabs, "files/", "files/?path=notes.txt")]
    event = f"audit/{board.split('/')[2]}/2/"
    organisation = [f"/orgs/{site.slug}/{tab}" for tab in ("", "usage/", "audit/", "audit/chains/", event)]
    return page, ["/", "/inbox/", "/account/", *boards, *goals, run, *organisation]


def test_no_page_has_a_serious_finding_or_overflows_a_phone(site):
    page, every = addresses(site)
    findings = []
    for address in every:
        assert page.goto(site.url + address).ok, address
        page.evaluate(
            "document.querySelectorAll('main details:not(.menu), #new-goal').forEach((each) => each.open = true)"
        )
        for scheme, width in (("light", 1280), ("dark", 360)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            findings += serious_findings(page)
            if page.evaluate(
                "[...document.querySelectorAll('html, .scroller, .panel')].some((e) => e.scrollWidth > e.clientWidth)"
            ):
                findings.append((address, "overflows", width))
    assert findings == []

    page.evaluate("document.querySelector('main').append(document.createElement('input'))")
    assert [rule for _address, rule, _html in serious_findings(page)] == ["label"], "axe must be able to fail"


def test_the_theme_and_the_language_are_kept(site):
    page = site.open("member", "/inbox/")
    page.locator("#user-menu summary").press("Enter")
    button(page, "Dark").press("Enter")
    button(page, "简体中文").press("Enter")
    expect(page.locator("html")).to_have_attribute("lang", "zh-hans")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    assert page.url.endswith("/inbox/")


def test_a_menu_closes_when_the_keyboard_leaves_it(site):
    page = site.open("member", "/inbox/")
    page.locator("#user-menu summary").press("Enter")
    page.keyboard.press("Tab")
    expect(button(page, "Dark")).to_be_visible()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Shift+Tab")
    expect(button(page, "Dark")).to_be_hidden()


def test_the_focus_stays_near_a_button_that_has_gone(site):
    board = site.new_board()
    plan = site.post(f"{board}tool", action="plan", title="Later", goals=planned(a=""))["proposalId"]
    page = site.open("member", f"/plans/{plan}/")
    button(page, "Decline").press("Enter")
    expect(page.locator("#plan")).to_be_focused()
    updated = page.evaluate_handle("[new Promise((go) => document.addEventListener('page:updated', go))]")
    site.post(f"{board}tool", title="Another")
    updated.evaluate("([promise]) => promise.then(() => new Promise(requestAnimationFrame))")
    expect(page.locator("#plan")).to_be_focused()


def test_admin_and_the_api_reference_work_under_the_policy(site):
    page = site.open("admin", "/")
    page.get_by_role("main").get_by_role("link", name="Settings").click()
    expect(page.locator("#content")).to_be_visible()
    page.goto(f"{site.url}/api/v1/docs")
    page.locator(".opblock-summary").first.click()
    expect(page.get_by_role("button", name="Try it out")).to_be_visible()
