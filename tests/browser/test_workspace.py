"""A folder goes from the browser's picker into the workspace, with more files than a form can carry."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import assert_equals_a_fresh_load, button, connected, serious_findings
from tests.support.driving import contents, put

pytestmark = [pytest.mark.browser, pytest.mark.once]


def test_a_folder_arrives_whole_and_replacing_is_asked_first(site, tmp_path):
    # A path's record starts with its own length, which passes 99 among these.
    files = {f"数据/{'x' * length}": bytes(length * 8) for length in range(1, 121)} | {
        "run.sh": "if true; then :; fi\n"
    }
    put(project := tmp_path / "project", files)
    (project / "run.sh").chmod(0o755)
    wanted = contents(project)
    put(project, {".git/config": "", ".git/objects/a": ""})
    board = site.new_board()
    page = site.open("member", board)
    page.get_by_role("link", name="Add files").click()

    connected(page).get_by_label("Choose a folder").set_input_files(project)
    expect(page.locator("#upload")).to_contain_text("project/")
    button(page, "Upload").click()
    expect(page.locator("#toasts")).to_contain_text("Made executable: run.sh. Left out: .git.")
    (script,) = site.home.glob(f"**/{board.split('/')[2]}/**/run.sh")
    assert contents(script.parent) == wanted
    expect(page.locator("#upload")).not_to_contain_text("project/")
    assert_equals_a_fresh_load(page)

    site.expected_errors.append("409")
    page.get_by_label("Choose files").set_input_files({"name": "run.sh", "mimeType": "", "buffer": b"echo 'new' # 1"})
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("would replace 1 file: run.sh")
    button(page, "Replace").click()
    expect(button(page, "Put back")).to_be_visible()
    assert serious_findings(page) == []

    page.get_by_role("link", name="run.sh").click()
    expect(page.locator(".code .string")).to_have_text("'new'")
    assert serious_findings(page) == []
    button(page, "Delete").click()
    button(connected(page), "Put back").first.click()
    expect(page.get_by_role("link", name="run.sh")).to_be_visible()
    assert script.read_text() == "echo 'new' # 1"
