"""What the browser tests hold every page to."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

AXE = Path(os.environ.get("AXE_CORE_JS") or Path(__file__).parents[2] / ".venv/node_modules/axe-core/axe.min.js")

# What is the reader's own, or differs in every response, is left out.
MARKUP = """async () => {
  const loading = () => document.querySelector(".htmx-request, .htmx-settling");
  for (let tries = 0; tries < 1000 && loading(); tries++) await new Promise((go) => setTimeout(go, 20));
  const main = document.querySelector("main").cloneNode(true);
  const own = "[name=csrfmiddlewaretoken], #draft, #chains, [data-card]:has([data-ending])";
  main.querySelectorAll(own).forEach((node) => node.remove());
  const attributes = (node) => [...node.attributes]
    .filter(({ name, value }) => !["open", "data-toggled", "tabindex"].includes(name) && (value || name !== "class"))
    .map(({ name, value }) => `${name}=${value}`);
  const describe = (node) => node instanceof Element
    ? [[node.tagName, ...attributes(node).sort()].join(" "), ...[...node.childNodes].flatMap(describe)]
    : [node.nodeValue.trim()].filter(Boolean);
  return [document.title, ...describe(main)];
}"""


def connected(page):
    expect(page.locator("body")).to_have_attribute("data-connection", "open")
    return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def assert_equals_a_fresh_load(page):
    """Loaded again for each comparison, since work on the server may still be ending."""
    for _ in range(20):
        with page.context.new_page() as fresh:
            fresh.goto(page.url)
            wanted = connected(fresh).evaluate(MARKUP)
        if (shown := page.evaluate(MARKUP)) == wanted:
            break
        page.wait_for_timeout(500)
    assert shown == wanted


def serious_findings(page):
    if not AXE.is_file():
        pytest.skip("axe-core is not installed: npm install --prefix .venv --no-save axe-core@4")
    page.evaluate(AXE.read_text())
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then((result) => result.violations)")
    return [
        (page.url, violation["id"], node["html"][:200])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
