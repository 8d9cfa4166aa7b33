"""Several results are reviewed in a row, with no pointer."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import button, connected
from tests.support.scripts import writes

pytestmark = [pytest.mark.browser, pytest.mark.once]


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def test_results_are_reviewed_by_keyboard_and_notes_reach_the_agent_with_their_lines(site):
    site.model.task = writes("prices.txt", "tea 3\ncake 40\njam 2\n")
    boards = {title: site.new_board() for title in ("Right", "Wrong", "Warned")}
    goals = {title: site.post(f"{board}tool", title=title, isolated=True)["goalId"] for title, board in boards.items()}
    site.patch(boards["Warned"].removesuffix("/"), standingChecks=["test -s prices.txt"])
    page = site.open("member", f"/goals/{goals['Right']}/")
    page.set_viewport_size({"width": 1280, "height": 900})
    status = page.locator("#goal-head .status")

    def go_on_to(title, key):
        expect(page.get_by_role("link", name=f"Next: {title}")).to_be_focused()
        press(page, key)
        expect(page.locator("h1")).to_have_text(title)
        connected(page)

    press(page, "Enter c c")
    expect(button(page, "Confirm")).to_be_focused()
    expect(status).to_have_text("Met")
    press(page, "Enter")
    expect(status).to_have_text("Confirmed")
    go_on_to("Wrong", "Enter")

    press(page, "j j a")
    page.keyboard.type("Cakes cost 4, no jokes")  # it has every letter that is a key
    press(page, "Escape j a")
    notes = page.get_by_label("Note on this line")
    notes.last.fill("x" * 10_001)
    site.patch(boards["Wrong"].removesuffix("/"), title="Renamed")
    expect(page.locator("#goal-head")).to_contain_text("Renamed")
    site.expected_errors.append("413")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("too long")
    expect(notes.first).to_have_value("Cakes cost 4, no jokes")
    notes.last.fill("We sell none")

    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    press(page, "Escape c Enter")
    assert asked == ["Your notes on lines have not been sent, and will be lost. Go on all the same?"]
    site.model.reset()
    press(page, "s Control+Enter")
    expect(page.locator("#round-2 > summary .badge")).to_have_text("Met")
    told = site.model.asked("task")[0].text
    assert "prices.txt, line 2: `cake 40`\nCakes cost 4, no jokes\n\nprices.txt, line 3: `jam 2`\nWe sell none" in told
    expect(notes).to_have_count(0)
    go_on_to("Warned", "n")

    expect(button(page, "Confirm anyway")).to_be_visible()
    press(page, "c Enter")
    expect(page.get_by_role("alert").filter(has_text="came later")).to_be_focused()
    expect(status).to_have_text("Met")
    press(page, "Tab Tab Enter")
    expect(status).to_have_text("Confirmed")
