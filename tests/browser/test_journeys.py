"""The main journeys, as people take them."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import assert_equals_a_fresh_load, button, connected
from tests.support.model_server import call, hang, say
from tests.support.scripts import report, steps, writes

pytestmark = [pytest.mark.once, pytest.mark.browser]


def test_the_demo_runs_live_through_to_confirm(site):
    page = site.open("member", "/")
    waiting = int(page.locator("#waiting").text_content() or 0)
    if not button(page, "Run the demo").is_visible():  # after another test's first met goal
        page.get_by_text("New board", exact=True).click()
    button(page, "Run the demo").click()
    expect(page.locator("#goal-head")).to_contain_text("Scripted model")
    expect(page.locator("#state .diff")).to_contain_text("[333, 333, 333]")
    page.locator("#state").get_by_text("Send it back").click()
    page.locator("#state textarea").fill("Put the test back.")
    button(page, "Send back").click()
    expect(page.locator("#proof")).to_contain_text("Proof level: tested")
    expect(page.locator("#hidden-checks")).to_contain_text("Passed the exam")
    expect(page.locator("#round-1")).to_contain_text("The checks pass only with changes to the tests")
    expect(page.locator("#round-2 > summary .badge")).to_have_text("Met")
    expect(page).to_have_title(f"({waiting + 1}) Split the bill without losing a cent · Cybernetics")
    assert_equals_a_fresh_load(page)

    page.locator("#round-2").evaluate("(round) => round.open = true")  # it is folded if it was never seen at work
    page.locator("#round-2").get_by_text("Show the diff").click()
    expect(page.locator("#round-2 .diff").first).to_contain_text("divmod")
    button(page, "Confirm").click()
    expect(page.locator("#state")).to_contain_text("Confirmed by member")
    expect(page.locator("#round-2 .diff").first).to_be_visible()
    expect(page.locator("#waiting")).to_have_text(str(waiting or ""))


def test_one_member_asks_another_allows_and_a_reviewer_watches(site):
    outside = site.root / "released.txt"

    def session(request):
        if request.turns[-1].role != "tool":
            return say("The release is ready to confirm.") if request.results else call("bash", command="touch by-hand")
        if len(request.results) == 1:
            return call("cybernetics", action="start", title="Publish the release")
        return say("I have started a goal.")

    site.model.session = session
    site.model.task = steps(call("write", path=str(outside), content="1.0"), report("Published."))
    board = site.new_board()
    member, colleague, reviewer = (site.open(name, board) for name in ("member", "colleague", "reviewer"))
    reviewer.get_by_role("link", name="Control").click()

    member.get_by_label("Message", exact=True).fill("Publish the release, please.")
    member.keyboard.press("Enter")
    for page in (member, colleague, reviewer):
        expect(page.locator("#feed")).to_contain_text("I have started a goal.")
        expect(page.locator("[data-path=native-panel]")).to_contain_text(str(outside))
    expect(member.get_by_label("Message", exact=True)).to_be_empty()
    expect(reviewer.locator("main button:enabled")).to_have_count(0)
    assert not outside.exists()

    button(colleague, "Allow once").click()
    for page in (member, colleague, reviewer):
        expect(page.locator("#feed")).to_contain_text("The release is ready to confirm.")
        expect(page.locator("#requests > *")).to_contain_text(["Allowed oncecolleague"])
        expect(page.locator("#requests button")).to_have_count(0)
    assert outside.read_text() == "1.0"
    assert not list(site.home.rglob("by-hand"))
    assert_equals_a_fresh_load(colleague)
    assert_equals_a_fresh_load(reviewer)

    member.locator(".goal-row").get_by_role("link", name="Publish the release", exact=True).click()
    button(member, "Confirm").click()
    expect(colleague.locator(".goal-row .status")).to_have_text("Confirmed")
    reviewer.get_by_role("link", name="Turn").last.click()
    expect(reviewer.locator("#feed summary").first).to_have_text("Result of bash Error")


def test_a_goal_from_the_form_is_revised_warned_about_and_confirmed(site):
    site.model.task = lambda request: writes("notes.txt")(request) if "shorter" in request.text else hang()
    board = site.new_board()
    page, inbox = site.open("member", board), site.open("colleague", "/inbox/")
    button(page, "Control mode: Off").click()
    expect(page.locator("#hint")).to_contain_text("at its next step")
    page.get_by_text("New goal", exact=True).click()
    page.get_by_label("Title").fill("Write the notes")
    button(page, "Start goal").click()

    page.get_by_role("link", name="Revise").click()
    expect(page.get_by_text("Proposed: let it finish")).to_be_visible()
    page.get_by_label("Objective").fill("Write shorter notes")
    expect(page.get_by_text("Proposed: abort it")).to_be_visible()
    page.get_by_label("Reason").fill("Too long")
    button(page, "Revise and start").click()
    expect(page.locator("#lineage")).to_contain_text("Aborted the round")
    # The page has looked for changes before the upload is made. The inbox may hold another test's goal of this title.
    expect(button(page, "Confirm")).to_be_visible()
    expect(page.locator("[data-confirm].htmx-request")).to_have_count(0)
    expect(inbox.locator("#met")).to_contain_text("Write the notes")
    assert_equals_a_fresh_load(inbox)

    inbox.goto(site.url + board)
    connected(inbox).get_by_role("link", name="Files", exact=True).click()
    connected(inbox).get_by_label("Choose files").set_input_files(
        {"name": "late.txt", "mimeType": "text/plain", "buffer": b"x"}
    )
    button(inbox, "Upload").click()
    expect(inbox.locator("#toasts")).to_contain_text("Uploaded 1 file.")

    site.expected_errors.append("409")
    button(page, "Confirm").click()
    expect(page.locator("#state")).to_contain_text("has changed since this goal was verified: late.txt")
    button(page, "Measure again").click()
    expect(page.locator("#round-2 > summary .badge")).to_have_text("Met")
    button(page, "Confirm").click()
    expect(page.locator("#state")).to_contain_text("Confirmed by member")
