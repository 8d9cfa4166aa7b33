"""What only a browser shows of forms and messages."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import button
from tests.support.driving import UNMET

pytestmark = [pytest.mark.browser, pytest.mark.once]


def test_a_refusal_unfolds_its_field_and_continue_needs_no_note(site):
    site.model.verify, site.expected_errors = UNMET, ["422"]
    board = site.new_board()
    page = site.open("member", board)
    page.locator("#new-goal > summary").click()
    page.get_by_label("Title", exact=True).fill("Write the notes")
    page.locator("[name=usd]").evaluate("(field) => field.value = 0")
    button(page, "Start goal").click()
    expect(page.locator("[name=usd] + [role=alert]")).to_have_text("It must be greater than 0.")
    expect(page.locator("[name=usd]")).to_be_focused()

    goal = site.post(f"{board}tool", action="round", title="One round")["goalId"]
    page.goto(f"{site.url}/goals/{goal}/")
    button(page, "Continue").click()
    expect(page.locator("#round-2")).to_be_visible()


def test_copying_messages_on_a_phone_and_one_theme_for_the_settings_too(site):
    page = site.open("admin", "/account/")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_label("Name", exact=True).fill("Copied")
    page.get_by_label("Name", exact=True).press("Enter")
    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("#shown-once").inner_text()

    page.locator("form[action$='/revoke/'] button").first.click()
    toast, main = page.locator(".toast").bounding_box(), page.locator("main").bounding_box()
    assert toast["y"] + toast["height"] <= main["y"]

    page.locator("#user-menu summary").click()
    button(page, "Dark").click()
    page.goto(f"{site.url}/admin/")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.locator(".theme-toggle").click()
    page.goto(f"{site.url}/inbox/")
    expect(page.locator("html")).to_have_attribute("data-theme", "light")
