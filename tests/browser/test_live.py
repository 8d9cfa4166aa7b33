"""An update takes nothing from the reader, and a page that fell behind catches up."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.looking import assert_equals_a_fresh_load, button, connected
from tests.support.model_server import say
from tests.support.scripts import writes

pytestmark = pytest.mark.browser


class Line:
    """Stands between a page and its socket, so that a test can cut it or lose messages."""

    def __init__(self, page):
        self.is_up, self.loses = True, ()
        page.route_web_socket("**/ws/**", self._join)
        page.reload()
        connected(page)

    def cut(self):
        self.is_up = False
        self._page_end.close()

    def _join(self, page_end):
        self._page_end = page_end
        if not self.is_up:
            return page_end.close()
        server = page_end.connect_to_server()
        return server.on_message(lambda text: json.loads(text)["type"] in self.loses or page_end.send(text))


def chat(site, board, count=1):
    """Each command leaves two messages and needs no model."""
    for _ in range(count):
        site.post(f"{board}messages", text="/cybernetics status")


def test_typed_text_focus_and_scroll_survive(site):
    board = site.new_board()
    chat(site, board, 28)
    page = site.open("member", board)
    composer, messages = page.get_by_label("Message", exact=True), page.locator("#feed [data-position]")
    button(page, "Show earlier").click()
    expect(messages).to_have_count(56)
    page.get_by_label("Search goals").fill("notes")
    composer.fill("Half a thought")
    composer.press("ArrowLeft")
    messages.nth(20).scroll_into_view_if_needed()
    place = messages.nth(20).bounding_box()

    chat(site, board)
    site.post(f"{board}tool", action="start", title="Write the notes")
    expect(page.locator(".goal-row .status")).to_have_text("Met")
    expect(messages).to_have_count(59)
    assert messages.nth(20).bounding_box()["y"] == pytest.approx(place["y"], abs=1)
    page.keyboard.type("!")
    expect(page.get_by_label("Search goals")).to_have_value("notes")
    page.get_by_role("link", name="Control").click()
    expect(page.locator("#running-count")).to_be_visible()
    expect(composer).to_have_value("Half a though!t")

    site.expected_errors.append("422")
    composer.fill("/cybernetics sideways")
    composer.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Unknown command")
    expect(composer).to_have_value("/cybernetics sideways")


def test_a_note_outlives_the_form_that_it_was_typed_in(site):
    site.model.task = writes("notes.txt")
    goal = site.post(f"{site.new_board()}tool", title="Write the notes")["goalId"]
    page = site.open("member", f"/goals/{goal}/")
    page.locator("#round-1 > summary").click()
    page.locator("#state").get_by_text("Send it back").click()
    note = page.get_by_label("What is still wrong")
    page.locator("#map .code > .good").click(position={"x": 20, "y": 8})
    page.keyboard.type("Say more")
    note.fill("It lacks a date")
    site.post(f"/goals/{goal}/confirm")
    expect(page.locator("#state")).to_contain_text("Confirmed by admin")
    expect(note).to_have_value("It lacks a date")
    expect(note).to_be_focused()
    expect(page.get_by_label("Note on this line")).to_have_value("Say more")
    expect(page.locator("#round-1-report")).to_be_visible()


def test_a_lost_connection_is_shown_and_only_what_was_missed_is_sent(site):
    board = site.new_board()
    chat(site, board, 5)
    page = site.open("member", board)
    line, messages = Line(page), page.locator("#feed [data-position]")
    line.cut()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    chat(site, board)
    with page.expect_response(site.url + board) as caught_up:
        line.is_up = True
    assert caught_up.value.text().count("data-position") == 2
    expect(page.get_by_text("The connection is lost")).to_be_hidden()
    expect(messages).to_have_count(12)

    line.loses = ("event",)
    chat(site, board)
    expect(messages).to_have_count(14)
    assert_equals_a_fresh_load(page)


def test_a_reply_streams_and_then_gives_way_to_the_message(site):
    site.model.session = lambda request: say("One two three four five **six**").paced(0.3)
    board = site.new_board()
    page = site.open("reviewer", board)
    site.post(f"{board}messages", text="Count")
    expect(page.locator("#draft")).to_contain_text("One two")
    expect(page.locator("#feed .prose strong")).to_have_text("six")
    expect(page.locator("#draft")).to_be_hidden()


def test_a_transcript_grows_as_its_agent_works(site):
    may_go_on = threading.Event()
    site.model.task = lambda request: may_go_on.wait(30) and writes("notes.txt")(request)
    board = site.new_board()
    page = site.open("reviewer", f"{board}?tab=control")
    site.post(f"{board}tool", action="start", title="Write the notes")
    page.get_by_role("link", name="Round 1 · Task agent").click()
    expect(connected(page).locator("#run-head")).to_contain_text("At work")
    may_go_on.set()
    expect(page.locator("#feed")).to_contain_text("Result of submit_report")
    expect(page.locator("#run-head .badge")).to_have_text("Done")
    assert_equals_a_fresh_load(page)


def test_a_private_board_leaves_the_open_list_of_someone_who_is_taken_off(site):
    board = f"/boards/{site.post('/boards', title='Salaries', private=True, members=['member'])['id']}"
    site.post(f"{board}/routines", title="Leap day", cron="0 12 29 2 *")
    page = site.open("member", f"{board}/?tab=routines")
    expect(page.locator("#routines dd time").last).to_contain_text(re.compile(r"\d{4}"))  # another year's
    page.goto(site.url)
    expect(connected(page).get_by_text("Salaries")).to_be_visible()
    site.patch(board, members=[])
    expect(page.get_by_text("Salaries")).to_have_count(0)
