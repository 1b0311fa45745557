"""Uses the web host's page in Chromium. The test that starts this plays the model."""

import base64
import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

port, ada, grace, sam, refunds = sys.argv[1:]
HOME = f"http://127.0.0.1:{port}/"
MARKUP = """<img src=x onerror="document.title='run'"><b>bold</b>"""
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)
errors: list[Exception] = []


def wish(what: str) -> None:
    """Asks the test to `restart` the host, or to let the model `go on`."""
    print(what, flush=True)
    input()


def open_page(browser: Browser, url: str, width: int = 800) -> Page:
    page = browser.new_page(viewport={"width": width, "height": 480}, device_scale_factor=2)
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(url)
    return page


def button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name)


def say(page: Page, text: str) -> None:
    page.get_by_label("Message").fill(text)
    button(page, "Send").click()


def expect_answer(page: Page, text: str) -> None:
    expect(page.locator(".assistant:not(.draft)").last).to_contain_text(text)
    expect(page.locator(".draft")).to_have_count(0)


def paid() -> list[str]:
    lines = Path(refunds).read_text().splitlines() if Path(refunds).exists() else []
    return [line.rsplit(" ", 1)[0] for line in lines]


def markup_stays_text(page: Page) -> None:
    say(page, MARKUP)
    expect_answer(page, MARKUP)
    expect(page.locator(".user")).to_have_text(MARKUP)
    expect(page.locator("#chats .title")).to_have_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)


def a_reply_survives_a_reload_and_is_steered(browser: Browser, page: Page) -> None:
    say(page, "How do I polish the lantern?")
    expect(page.locator(".draft")).to_have_text("Rub it with a paste")
    page.reload()
    expect(page.locator(".draft")).to_have_text("Rub it with a paste")
    second_tab = open_page(browser, f"{page.url}#{ada}")
    expect(second_tab.locator(".draft")).to_have_text("Rub it with a paste")

    say(page, "I have no lemon.")
    expect(second_tab.locator(".user").last).to_have_text("I have no lemon.")
    wish("go on")
    for tab in [page, second_tab]:
        expect(tab.locator("#log > *")).to_have_text(
            [
                "How do I polish the lantern?",
                "Rub it with a paste of lemon and soda.",
                "I have no lemon.",
                "Then use vinegar.",
            ]
        )
    second_tab.close()


def a_run_finishes_after_a_restart(page: Page) -> None:
    say(page, "When do you open?")
    expect(page.locator(".draft")).to_have_text("We open")
    wish("restart")
    expect_answer(page, "We open at nine.")
    expect(page.locator(".assistant")).to_have_count(1)
    expect(page.get_by_role("alert")).to_be_hidden()


def a_refund_waits_while_the_chat_goes_on(browser: Browser, page: Page) -> None:
    say(page, "My teapot arrived with a chipped lid.")
    expect_answer(page, "asked a manager")
    refund = page.locator(".call").last
    expect(refund).to_have_text("Refund $32 on order 1042Waiting for a manager")
    say(page, "Thanks. Is it safe to use meanwhile?")
    expect_answer(page, "Yes")
    expect(page.locator("#chats .status").first).to_have_text("Waiting for a manager")

    wish("restart")
    inbox = open_page(browser, f"{HOME}#{sam}", width=400)
    expect(inbox.locator(".question")).to_have_text("Refund order 1042 (Teapot, $32)?")
    inbox.get_by_label("Amount").fill("20")
    expect(page.get_by_role("alert")).to_be_hidden()
    if path := os.environ.get("FELLOW_SCREENSHOT"):
        take_picture(browser, [page, inbox], path)
    assert paid() == []

    button(inbox, "Approve").click()
    expect_answer(page, "$20")
    expect(refund).to_have_text("Refund $20 on order 1042✓ Done")
    expect(inbox.locator(".request")).to_have_count(0)

    say(page, "Please refund the lantern too.")
    button(inbox, "Deny").click()
    expect_answer(page, "declined")
    expect(refund).to_have_text("Refund $48 on order 1041Declined")
    assert paid() == ["1042 $20"]


def others_see_nothing(browser: Browser, url: str) -> None:
    page = open_page(browser, url)
    expect(page.get_by_role("alert")).to_contain_text("Open one of the links")
    with page.expect_response(f"{HOME}chats"):
        page.goto(f"{url}#{grace}")
    expect(page.locator("#user")).to_have_text("Grace")
    expect(page.locator("#log > *, #chats > *")).to_have_count(0)


def take_picture(browser: Browser, pages: list[Page], path: str) -> None:
    """Puts the pages side by side."""
    frame = "height: 480px; border: 1px solid #d5d3cc; border-radius: 12px"
    shots = [base64.b64encode(page.screenshot()).decode() for page in pages]
    images = "".join(f'<img style="{frame}" src="data:image/png;base64,{shot}">' for shot in shots)
    sheet = open_page(browser, "about:blank", width=1240)
    sheet.set_content(f'<div style="display: inline-flex; gap: 16px">{images}</div>')
    sheet.locator("div").screenshot(path=path, omit_background=True)


def main(browser: Browser) -> None:
    page = open_page(browser, f"{HOME}#{ada}")
    expect(page.locator("#user")).to_have_text("Ada")
    assert ada not in page.url

    def new_chat() -> None:
        page.goto(HOME)
        expect(page.locator("#chat")).to_be_visible()

    a_reply_survives_a_reload_and_is_steered(browser, page)
    new_chat()
    a_run_finishes_after_a_restart(page)
    new_chat()
    a_refund_waits_while_the_chat_goes_on(browser, page)
    others_see_nothing(browser, page.url)
    markup_stays_text(open_page(browser, f"{HOME}#{grace}"))
    assert not errors, errors


with sync_playwright() as playwright:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "there is no chromium on PATH"
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    # Playwright makes a new, empty profile.
    launched = playwright.chromium.launch(
        executable_path=chromium, headless=True, args=FLAGS, chromium_sandbox=not is_root
    )
    main(launched)
    launched.close()
