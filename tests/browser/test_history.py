import pytest
from playwright.sync_api import expect

from tests.browser.looking import button, connected
from tests.support.scripts import writes

pytestmark = [pytest.mark.browser, pytest.mark.once]


def test_a_reviewer_sees_what_a_board_merged_and_who_granted_bash(site):
    board = f"/boards/{site.post('/boards', title='Counted')['id']}/"
    site.model.task = writes("notes.txt")
    site.post(f"{board}tool", title="Count me", checks=["test -s notes.txt"])
    for tools in (["bash"], []):
        site.patch(f"/orgs/{site.slug}/config", gateAllowlistExtra=tools)

    page = site.open("reviewer", f"/orgs/{site.slug}/usage/")
    counts = page.get_by_role("row").filter(has_text="Counted").first.get_by_role("cell")
    assert counts.all_inner_texts()[2:7] == ["1", "1", "1", "0", "0"]
    page.get_by_role("link", name="By model").click()
    expect(page.get_by_role("rowheader", name="openai/scripted").first).to_be_visible()

    page.get_by_role("link", name="Audit").click()
    connected(page).get_by_role("searchbox").fill('settings "to bash"')
    button(page, "Search").click()
    expect(page.locator(".audit-row")).to_contain_text(["“The hard gate › Also allowed” changed from nothing to bash."])
    page.get_by_role("link", name="Clear").click()
    connected(page).get_by_text("Filters").click()
    page.get_by_label("Goal").fill("count me")
    button(page, "Search").click()
    expect(page.locator(".audit-row").last).to_contain_text("admin created the goal “Count me”.")
    expect(page.locator(".audit-row").filter(has_not_text="Count me")).to_have_count(0)
