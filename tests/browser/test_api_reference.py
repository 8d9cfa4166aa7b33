import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.once]


def test_the_api_reference_works_with_no_other_host(site, browser):
    page, outside, errors = browser.new_context().new_page(), [], []
    page.route(
        lambda url: not url.startswith(site.url), lambda route: (outside.append(route.request.url), route.abort())
    )
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    reply = page.goto(f"{site.url}/api/v1/docs")
    assert "default-src 'self'" in reply.headers["content-security-policy"]

    page.locator(".opblock-post .opblock-summary-control").first.click()
    expect(page.get_by_text("Idempotency-Key").first).to_be_visible()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("Send a valid token")
    assert (outside, [error for error in errors if "401" not in error]) == ([], [])
