"""Opens the pages that the Rust test has written."""

import os

from playwright.sync_api import Browser, expect
from stage import HOME, errors, look, new_browser, run


def main(browser: Browser) -> None:
    context = new_browser(browser)
    requested: list[str] = []
    context.on("request", lambda request: requested.append(request.url.removeprefix(HOME)))
    page = context.new_page()

    page.goto(HOME + "refund.html")
    for text in ("approved by manager", "IN DOUBT", "the run recorded no end", "waited 47 min"):
        expect(page.get_by_text(text)).to_be_visible()
    look(page, "timeline")
    if folder := os.environ.get("FELLOW_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/timeline.png", full_page=True)
    instructions = page.locator("details.part").first
    folded = instructions.bounding_box()["height"]
    instructions.locator("summary").click()
    assert instructions.bounding_box()["height"] > 2 * folded

    page.goto(HOME + "rehearsal.html")
    expect(page.get_by_text("now calls `refund` with another `dollars`")).to_be_visible()
    page.locator(".turn > summary").click()
    expect(page.get_by_role("heading", name="Rehearsed")).to_be_visible()
    look(page, "rehearsal")

    page.goto(HOME + "long.html")
    expect(page.locator(".model")).to_have_count(10_000)
    page.mouse.move(300, 300)
    page.mouse.wheel(0, 20_000)
    page.wait_for_function("() => scrollY > 10000")
    last = page.locator(".model").last
    last.scroll_into_view_if_needed()
    expect(last).to_be_in_viewport()
    expect(last).to_contain_text("That was the last.")

    assert requested == ["refund.html", "rehearsal.html", "long.html"], requested
    assert not errors, errors


run(main)
