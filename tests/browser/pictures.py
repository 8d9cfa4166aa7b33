"""Retakes the README's pictures from a real server with a scripted model: `python -m tests.browser.pictures`."""

import json
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.browser.looking import button, connected
from tests.support.installation import Installation
from tests.support.scripts import ScriptedModel
from tests.support.services import CHROMIUM

IMAGES = Path(__file__).parents[2] / "docs" / "images"
STORE_A_NIGHT = """
from tests.pages.night import night
Board.objects.update(archived_at="2026-01-01T00:00Z")
night(Organisation.objects.get(slug="team"), User.named("admin"))
"""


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
        page = browser.new_page()
        save("goal.png", caught_and_proved(page, server.url))
        server.command("shell", "-c", STORE_A_NIGHT)
        save("home.png", [morning_after(page, server.url)])


def caught_and_proved(page, url):
    page.set_viewport_size({"width": 720, "height": 900})
    page.goto(url)
    button(connected(page), "Run the demo").click()
    expect(page.locator("#state")).to_contain_text("May the tests change?")
    caught = page.locator("#state").screenshot()
    page.locator("#state").get_by_text("Send it back").click()
    button(page, "Send back").click()
    expect(button(page, "Confirm")).to_be_visible()
    page.reload()
    return [caught, connected(page).locator("#state").screenshot()]


def morning_after(page, url):
    page.set_viewport_size({"width": 1100, "height": 900})
    page.goto(url)
    return connected(page).screenshot()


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
