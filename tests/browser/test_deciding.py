"""A click decides only what was read, and only once."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import button
from tests.support.driving import does, write
from tests.support.scripts import runs, steps, verdict

pytestmark = [pytest.mark.once, pytest.mark.browser]


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def asking(site, board, title):
    return site.post(f"{board}tool", action="start", title=title, isolated=True)["goalId"]


@pytest.mark.parametrize("where", ["inbox", "board"])
def test_an_answered_card_keeps_its_place_and_says_how_it_ended(site, where):
    site.model.task = runs("true", network=True)
    board = site.new_board()
    page = site.open("member", "/inbox/" if where == "inbox" else board)
    cards = [page.locator("[data-card]", has_text=f"{name} on the {where}") for name in ("First", "Second", "Third")]
    for name, card in zip(("First", "Second"), cards, strict=False):
        asking(site, board, f"{name} on the {where}")
        expect(card).to_be_visible()
    first, second, third = cards
    page.mouse.move(*(spot := middle(button(first, "Allow once"))))
    places = [first.bounding_box(), second.bounding_box()]

    site.post(f"/approvals/{first.get_attribute('id').removeprefix('approval-')}", decision="reject")
    expect(first.get_by_role("status")).to_have_text("Rejectedadmin")
    asking(site, board, f"Third on the {where}")
    expect(third).to_be_visible()
    assert [first.bounding_box(), second.bounding_box()] == [pytest.approx(place, abs=1) for place in places]
    page.mouse.click(*spot)

    page.mouse.click(*(spot := middle(button(second, "Allow once"))))
    expect(second.get_by_role("status")).to_have_text("Allowed oncemember")
    page.mouse.click(*spot)
    button(third, "Reject").click()
    expect(third.get_by_role("status")).to_have_text("Rejectedmember")


def test_a_button_that_arrives_under_the_pointer_takes_no_click_at_first(site):
    board = site.new_board()
    page = site.open("member", board)
    page.mouse.move(*middle(button(page, "Control mode: Off")))
    page.evaluate("""() => document.addEventListener("page:updated", () => {
      const button = document.querySelector("#control-mode button"), { x, y } = button.getBoundingClientRect();
      window.takesClicks ??= button.value === "off" ? document.elementFromPoint(x + 20, y + 10) === button : undefined;
    })""")
    site.post(f"{board}messages", text="/cybernetics on")
    expect(button(page, "Control mode: On")).to_be_visible()
    assert page.evaluate("window.takesClicks") is False
    button(page, "Control mode: On").click()
    expect(button(page, "Control mode: Off")).to_be_visible()


def test_a_late_answer_is_refused_and_its_text_is_kept(site):
    site.model.verify = steps(verdict(False, goalItselfQuestionable=True))
    goal = site.post(f"{site.new_board()}tool", title="Write the notes")["goalId"]
    page, revising = site.open("member", f"/goals/{goal}/"), site.open("member", f"/goals/{goal}/revise/")
    page.get_by_label("Your answer").fill("Use the old format")
    revising.get_by_label("Reason").fill("It was unclear")
    site.model.reset()
    site.post(f"/goals/{goal}/answer", text="Use the new format")
    expect(page.locator("#goal-head .status")).to_have_text("Met")

    site.expected_errors.append("409")
    button(page, "Answer").click()
    expect(page.get_by_role("alert")).to_contain_text("admin came first")
    expect(page.get_by_label("Your answer")).to_have_value("Use the old format")
    expect(page.locator("#goal-head .status")).to_have_text("Met")

    button(revising, "Revise and start").click()
    expect(revising.get_by_role("alert")).to_contain_text("admin came first")
    button(revising, "Revise it anyway").click()
    expect(revising.locator("#goal-aside")).to_contain_text("It was unclear")


def test_the_same_words_can_be_sent_again(site):
    page = site.open("member", site.new_board())
    for count in (2, 4):
        page.get_by_label("Message", exact=True).fill("/cybernetics status")
        button(page, "Send").click()
        expect(page.locator("#feed [data-position]")).to_have_count(count)


def test_a_double_click_on_joining_and_a_reload_after_a_link_act_once(site):
    members = site.open("admin", f"/orgs/{site.slug}/")
    button(members, "Create a link").click()
    link = members.locator("#shown-once").text_content()
    members.reload()
    expect(members.locator("#shown-once")).to_have_text(link)
    expect(button(members, "Revoke")).to_have_count(1)

    page = members.context.browser.new_context().new_page()
    page.goto(link)
    page.get_by_label("Username").fill("newcomer")
    for field in page.locator("[type=password]").all():
        field.fill("plum orchard ladder")
    # The second click comes while the password is being hashed, and drops the first's connection.
    button(page, "Create an account and join").evaluate(
        "(button) => [0, 60].map((ms) => setTimeout(() => button.click(), ms))"
    )
    expect(page.get_by_role("banner")).to_contain_text("newcomer")
    expect(page).to_have_url(f"{site.url}/")


def test_a_long_request_keeps_to_its_card_and_enter_in_the_reason_rejects(site):
    content = "".join(f"line {number}\n" for number in range(4000))
    site.model.task = does(write(str(site.root / "long.txt"), content))
    board = site.new_board()
    page = site.open("member", board)
    asking(site, board, "Write a lot")
    card = page.locator("[data-card]")

    expect(card).to_contain_text("4,000 lines")
    assert (card.bounding_box()["height"] < 700, card.locator("pre[tabindex]").text_content()) == (True, content)
    card.get_by_role("textbox").fill("Too long")
    page.keyboard.press("Enter")
    expect(card.get_by_role("status")).to_have_text("RejectedmemberToo long")
    expect(card.get_by_role("textbox")).to_have_count(0)
