"""The home page follows a night of goals as it happens, and leads to what needs a person."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import button, connected
from tests.support.scripts import runs, writes

pytestmark = [pytest.mark.once, pytest.mark.browser]


def test_the_morning_after(site):
    board, secret = site.new_board(), site.new_board()
    site.patch(secret.rstrip("/"), private=True, members=["colleague"])
    page = site.open("colleague", "/")
    site.model.task = writes("notes.txt")
    goal = site.post(f"{board}tool", title="Write the night's notes", isolated=True)["goalId"]
    waiting, landed = page.locator(f"#met #{goal}"), page.locator(f"#landed-{goal}")
    expect(waiting).to_contain_text("Not landed")
    expect(landed).to_have_count(0)

    site.model.task = runs("true", network=True)
    site.post(f"{secret}tool", action="start", title="Fetch the salaries")
    card = page.locator("[data-card]", has_text="Fetch the salaries")
    expect(card).to_be_visible()
    site.patch(secret.rstrip("/"), members=[])
    expect(card).to_have_count(0)

    waiting.get_by_role("link", name="Write the night's notes").click()
    button(connected(page), "Confirm").click()
    expect(page.locator("#state")).to_contain_text("Confirmed by colleague")
    page.get_by_role("link", name="Home").click()
    page.reload()
    expect(landed).to_contain_text("Landed")
    expect(waiting).to_have_count(0)
    connected(page).get_by_role("link", name="7 days").click()
    expect(page.locator("#period [aria-current]")).to_have_text("7 days")

    expect(button(page, "Create board")).to_be_hidden()
    page.get_by_text("New board", exact=True).click()
    page.get_by_label("Title").fill("Next night")
    button(page, "Create board").click()
    expect(page.locator("#board-head")).to_contain_text("Next night")
