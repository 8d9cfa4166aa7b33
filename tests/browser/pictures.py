"""Retakes the README's pictures from a real server with a scripted model: `python -m tests.browser.pictures`."""

import json
import tempfile
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.browser.looking import button, connected
from tests.support.installation import Installation, eventually
from tests.support.model_server import call, hang, say
from tests.support.scripts import ScriptedModel, steps, writes
from tests.support.services import CHROMIUM

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def main():
    expect.set_options(timeout=120_000)
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        Installation(Path(folder), model) as server,
        sync_playwright() as playwright,
    ):
        server.command("audit", "verify")  # migrates
        (root := Path(folder, "root")).mkdir()
        set_up = f"from tests.browser.people import set_up; set_up('team', {str(root)!r})"
        people = json.loads(server.command("shell", "-v0", "-c", set_up).stdout)
        server.serve()
        browser = playwright.chromium.launch(executable_path=CHROMIUM).new_context(device_scale_factor=1.5)
        browser.add_cookies([{"name": "sessionid", "value": people["sessions"]["admin"], "url": server.url}])
        site = SimpleNamespace(url=server.url, model=model, api=server.api(people["token"]), page=browser.new_page())
        save("goal.png", caught_and_proved(site))
        save("board.png", [board_at_work(site)])


def caught_and_proved(site):
    page = site.page
    page.set_viewport_size({"width": 720, "height": 900})
    page.goto(site.url)
    button(connected(page), "Run the demo").click()
    expect(page.locator("#state")).to_contain_text("May the tests change?")
    caught = page.locator("#state").screenshot()
    page.locator("#state").get_by_text("Send it back").click()
    button(page, "Send back").click()
    expect(button(page, "Confirm")).to_be_visible()
    page.reload()
    return [caught, connected(page).locator("#state").screenshot()]


def board_at_work(site):
    def post(address, **body):
        return site.api.post(address, json=body).raise_for_status().json()

    def listed(name):
        return site.api.get(f"{board}/{name}").json()["items"]

    board, model = f"/boards/{post('/boards', title='Invoicing')['id']}", site.model
    model.task = writes("numbering.md")
    done = post(f"{board}/tool", title="Document the invoice numbers", checks=["test -s numbering.md"])
    post(f"/goals/{done['goalId']}/confirm")

    model.task = writes("export.py")
    export = {"action": "start", "title": "Export invoices as CSV", "checks": ["test -s export.py"]}
    replies = iter([call("cybernetics", **export), say("I have started **Export invoices as CSV**.")])
    model.session = lambda request: next(replies, say("The export is met, and waits for you to confirm it."))
    post(f"{board}/messages", text="The accountant needs our invoices as CSV.")
    eventually(lambda: any("waits for you" in message["text"] for message in listed("messages")))

    model.task = steps(
        call("bash", command="pip install babel", network=True, reason="Babel has the currency formats.")
    )
    post(f"{board}/tool", action="start", title="Show totals in other currencies")
    eventually(lambda: listed("approvals"))
    model.task = steps(hang())
    post(f"{board}/tool", action="start", title="Speed up the monthly report")
    eventually(lambda: "pending" not in [goal["status"] for goal in listed("goals")])

    site.page.set_viewport_size({"width": 1280, "height": 820})
    site.page.goto(site.url + board + "/")
    return connected(site.page).screenshot()


def save(name, shots, gap=24):
    """Side by side, and with a palette, which keeps the file small."""
    parts = [Image.open(BytesIO(shot)) for shot in shots]
    size = sum(part.width + gap for part in parts) - gap, max(part.height for part in parts)
    whole, left = Image.new("RGB", size, "white"), 0
    for part in parts:
        whole.paste(part, (left, 0))
        left += part.width + gap
    whole.quantize(256, Image.Quantize.MAXCOVERAGE).save(IMAGES / name, optimize=True)


if __name__ == "__main__":
    main()
