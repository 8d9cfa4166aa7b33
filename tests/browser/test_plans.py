"""A plan on a phone, from the inbox to its end, with the server's own workers confirming."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.looking import assert_equals_a_fresh_load, button, connected, serious_findings
from tests.plans.making import make_the_named_file, planned

pytestmark = [pytest.mark.browser, pytest.mark.once]


def assert_readable(page):
    assert serious_findings(page) == []
    assert page.evaluate("[...document.querySelectorAll('html, figure')].every((e) => e.scrollWidth <= e.clientWidth)")


def test_a_plan_is_edited_accepted_and_followed(site):
    site.model.task = make_the_named_file
    board = f"/boards/{site.post('/boards', title='Night', autoConfirm='tested')['id']}/"
    plan = site.post(f"{board}tool", action="plan", title="Overnight", goals=planned(a="", b="a", c=""))["proposalId"]
    page = site.open("member", "/inbox/")
    page.set_viewport_size({"width": 360, "height": 800})
    page.locator(f"#proposal-{plan}").get_by_role("link", name="Review the plan").click()
    assert_readable(connected(page))

    page.get_by_role("link", name="Edit c").click()
    page.get_by_role("checkbox", name="a", exact=True).check()
    assert_readable(page)
    button(page, "Save").click()
    page.wait_for_url(re.compile(r"/plans/\d+/$"))
    expect(connected(page).locator("#step-3")).to_contain_text("Comes after")

    button(page, "Accept and start").click()
    expect(page.get_by_text("3 of 3 confirmed")).to_be_visible(timeout=90_000)
    assert_equals_a_fresh_load(page)
    assert_readable(page)
