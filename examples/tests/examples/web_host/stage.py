"""What the tests of both pages share. The Rust test that starts them plays the model and the proxy."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Locator, Page, expect, sync_playwright

HOME = sys.argv[1] + "/"
FOLDER = Path(sys.argv[2])
MARKUP = """<img src=x onerror="document.title='run'"><b>bold</b>"""
PHONE = {"width": 375, "height": 667}
DESKTOP = {"width": 1100, "height": 700}
PATIENCE = 30
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# How the messages begin that Fellow itself writes to the model.
NOTICES = ("Your earlier call", "This conversation was taken back")
SHOWN = """() => [...document.querySelectorAll("[role=log] :is(.text, img, .call, .ending)")].map((node) => [
    node.matches(".call, .ending") ? "note" : node.closest(".user") ? "user" : "assistant",
    node.matches("img") ? "(photo)" : node.textContent,
])"""

expect.set_options(timeout=PATIENCE * 1000)
errors: list[Exception] = []


def wish(what: str) -> str:
    """Asks the test to `restart` the replicas, `lose a response`, let the model `go on`, or tell of the `model`."""
    print(what, flush=True)
    return input()


def model() -> dict[str, Any]:
    return json.loads(wish("model"))


def what_the_model_has() -> list[list[str]]:
    """Its last request, and what it has sent of its reply."""
    report = model()
    rows = []
    for message in [*report["messages"], {"role": "assistant", "content": report["said"]}]:
        content = message.get("content") or []
        parts = [{"text": content}] if isinstance(content, str) else content
        texts = [part.get("text", "(photo)") for part in sorted(parts, key=lambda part: "text" in part)]
        if message["role"] in ("user", "assistant"):
            rows += [[message["role"], text] for text in texts if not text.startswith(NOTICES)]
    return rows


def eventually(get: Callable[[], object], wanted: Callable[[], object]) -> None:
    give_up = time.monotonic() + PATIENCE
    while (got := get()) != (expected := wanted()):
        assert time.monotonic() < give_up, f"\n{got}\nis not\n{expected}"
        time.sleep(0.05)


def new_browser(browser: Browser, **options: Any) -> BrowserContext:
    """A profile of its own, whose tabs share their storage and their connections."""
    context = browser.new_context(**{"viewport": DESKTOP, "timezone_id": "Europe/Oslo", "locale": "en-GB", **options})
    context.set_default_timeout(PATIENCE * 1000)
    context.on("weberror", lambda error: errors.append(error.error))
    # `agree` loads each chat afresh in this tab, which is quicker than a new one.
    context.new_page()
    return context


def open_tab(context: BrowserContext, url: str) -> Page:
    page = context.new_page()
    page.goto(url)
    return page


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def say(page: Page, text: str) -> None:
    page.get_by_label("Message").fill(text)
    button(page, "Send").click()


def answers(page: Page) -> Locator:
    return page.locator(".assistant.text, .assistant .text")


def expect_rest(page: Page) -> None:
    expect(page.get_by_role("log")).to_have_attribute("aria-busy", "false")


def agree(page: Page, answer: str | None = None) -> None:
    """The page, the same chat freshly loaded and the model all have the same conversation."""
    if answer:
        expect(answers(page).last).to_contain_text(answer)
    expect_rest(page)
    eventually(lambda: [row for row in page.evaluate(SHOWN) if row[0] != "note"], what_the_model_has)
    fresh = page.context.pages[0]
    fresh.goto(page.url)
    expect_rest(fresh)
    eventually(lambda: page.evaluate(SHOWN), lambda: fresh.evaluate(SHOWN))
    fresh.goto("about:blank")


def look(page: Page, name: str) -> None:
    """Nothing sticks out at either width. FELLOW_SCREENSHOTS names a folder for pictures."""
    before = page.viewport_size
    for device, size in [("phone", PHONE), ("desktop", DESKTOP)]:
        page.set_viewport_size(size)
        assert page.evaluate("[...document.querySelectorAll('html, [role=log], main')].every((e) => e.scrollWidth <= e.clientWidth)")
        if folder := os.environ.get("FELLOW_SCREENSHOTS"):
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=Path(folder, f"{name}-{device}-{scheme}.png"))
    page.set_viewport_size(before)


def markup_stays_text(page: Page) -> None:
    say(page, MARKUP)
    agree(page, MARKUP)
    expect(page.locator("img, b")).to_have_count(0)


def a_reply_survives_a_reload_and_is_steered(page: Page) -> None:
    say(page, "How do I polish the lantern?")
    expect(answers(page)).to_have_text("Rub it with a paste")
    # Only the replica with the run has its pieces, so this may take more than one reload.
    for _ in range(20):
        page.reload()
        expect(button(page, "Stop")).to_be_visible()
        page.wait_for_timeout(400)
        if answers(page).count():
            break
        page.request.get(HOME + "api/chat/other")
    expect(answers(page)).to_have_text("Rub it with a paste")

    second_tab = open_tab(page.context, page.url)
    expect(button(second_tab, "Stop")).to_be_visible()
    with page.expect_response(lambda response: response.request.method == "POST"):
        say(page, "I have no lemon.")
    answers(page).select_text()
    wish("go on")
    expect(answers(page).last).to_have_text("Then use vinegar.")
    assert page.evaluate("getSelection().toString()").startswith("Rub it with a paste")
    agree(page)
    agree(second_tab, "Then use vinegar.")
    second_tab.close()


def a_message_is_edited_and_an_answer_regenerated(page: Page) -> None:
    for text in ("Hello.", "My card is 4111.", "Thanks."):
        say(page, text)
        agree(page, text)
    button(page, "Edit").nth(1).click()
    expect(page.get_by_label("Message")).to_have_value("My card is 4111.")
    say(page, "Pick a number.")
    agree(page, "1.")
    button(page, "Regenerate").click()
    agree(page, "2.")
    expect(answers(page)).to_have_count(2)
    assert "4111" not in json.dumps(model()["messages"])


def a_reply_is_stopped(page: Page) -> None:
    say(page, "What is on the menu?")
    expect(answers(page)).to_have_text("Leek soup,")
    button(page, "Stop").click()
    expect(page.locator(".ending")).to_have_text("Stopped.")
    agree(page, "Leek soup,")

    button(page, "Regenerate").click()
    expect(page.locator(".ending")).to_have_count(0)
    expect(answers(page)).to_have_text("Leek soup,")
    button(page, "Stop").click()
    expect_rest(page)
    say(page, "No soup.")
    agree(page, "No soup.")
    expect(answers(page).first).to_have_text("Leek soup,")


def steering_survives_a_kill(page: Page) -> None:
    say(page, "What is on the menu?")
    expect(answers(page)).to_have_text("Leek soup,")
    with page.expect_response(lambda response: response.request.method == "POST"):
        say(page, "No leeks.")
    wish("restart")
    agree(page, "No leeks.")
    expect(answers(page)).to_have_count(1)
    expect(page.get_by_role("alert")).to_be_hidden()


def a_message_whose_response_is_lost_counts_once(page: Page) -> None:
    wish("lose a response")
    say(page, "Only once.")
    agree(page, "Only once.")

    page.route("**/*", lambda route: route.abort() if route.request.method == "POST" else route.fallback())
    say(page, "Offline.")
    expect(page.get_by_role("alert")).to_contain_text("did not go through")
    expect(page.get_by_label("Message")).to_have_value("Offline.")
    page.unroute("**/*")
    button(page, "Send").click()
    agree(page, "Offline.")
    assert model()["asked"][-2:] == ["Only once.", "Offline."]
    assert model()["asked"].count("Only once.") == 1


def a_failure_has_plain_words(page: Page) -> None:
    say(page, "Fail.")
    expect(page.locator(".ending")).to_contain_text("Something went wrong")
    agree(page)
    button(page, "Try again").click()
    agree(page, "Fail.")
    expect(page.locator(".ending")).to_have_count(0)


def a_new_message_comes_into_sight_on_a_phone(page: Page) -> None:
    page.set_viewport_size(PHONE)
    log = page.get_by_role("log")
    assert log.bounding_box()["width"] == PHONE["width"]
    say(page, "Tell me everything.")
    agree(page, "There is more.")
    log.evaluate("(log) => log.scrollTo(0, 0)")
    say(page, "Enough.")
    agree(page, "Enough.")
    expect(answers(page).last).to_be_in_viewport()


FOR_BOTH_PAGES = [
    a_reply_survives_a_reload_and_is_steered,
    a_message_is_edited_and_an_answer_regenerated,
    a_reply_is_stopped,
    steering_survives_a_kill,
    a_message_whose_response_is_lost_counts_once,
    a_failure_has_plain_words,
    a_new_message_comes_into_sight_on_a_phone,
    markup_stays_text,
]


def play(context: BrowserContext, scenes: list[Callable[[Page], None]]) -> None:
    """Gives each scene a new chat."""
    for scene in scenes:
        print(scene.__name__, file=sys.stderr)
        page = open_tab(context, HOME)
        expect_rest(page)
        scene(page)
        page.close()
        assert not errors, errors


def run(main: Callable[[Browser], None]) -> None:
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        assert chromium, "there is no chromium on PATH"
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        # Playwright makes a new, empty profile.
        browser = playwright.chromium.launch(
            executable_path=chromium, headless=True, args=FLAGS, chromium_sandbox=not is_root
        )
        main(browser)
        browser.close()
