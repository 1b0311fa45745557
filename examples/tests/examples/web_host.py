"""Uses the web host's page in Chromium. The test that starts this plays the model."""

import os
import shutil
import sys

from playwright.sync_api import expect, sync_playwright

port, ada, grace, markup = sys.argv[1:]
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)


def restart_host():
    print("restart", flush=True)
    input()


def button(page, name):
    return page.get_by_role("button", name=name)


def say(page, text):
    expect(button(page, "Send")).to_be_enabled()
    page.get_by_label("Message").fill(text)
    button(page, "Send").click()


def expect_last(page, kind, text):
    expect(page.locator(kind).last).to_have_text(text)


def expect_markup_as_text(page):
    expect_last(page, ".user", markup)
    expect(page.locator(".command").last).to_contain_text("<b>bold</b>")
    expect_last(page, ".assistant", markup)
    expect(page.locator("main img, main b")).to_have_count(0)


def converse(page, other_page):
    page.goto(f"http://127.0.0.1:{port}/#{ada}")
    expect(page.locator("#user")).to_have_text("Ada")
    assert ada not in page.url
    say(page, "What did I order?")
    expect(page.locator(".assistant")).to_contain_text("Both were delivered.")
    expect_last(page, ".command", "list_orders {}")
    expect(page.locator(".result")).to_contain_text("1042: Teapot, $32, delivered")

    say(page, "The teapot arrived cracked. Please refund it.")
    expect(button(page, "Approve")).to_be_enabled()
    page.reload()
    expect(button(page, "Approve")).to_be_enabled()
    restart_host()
    page.reload()
    expect(button(page, "Approve")).to_be_enabled()
    expect_last(page, ".command", 'refund {"order":1042}')
    expect(page.locator(".result")).to_have_count(1)
    if path := os.environ.get("FELLOW_SCREENSHOT"):
        page.screenshot(path=path)

    other_page.goto(page.url)
    expect(other_page.get_by_role("alert")).to_contain_text("Open one of the links")
    other_page.goto(f"{page.url}#{grace}")
    expect(other_page.locator("#user")).to_have_text("Grace")
    expect(other_page.locator("main")).to_be_empty()

    button(page, "Approve").click()
    expect_last(page, ".assistant", "The teapot is refunded.")
    expect_last(page, ".result", "Order 1042 is refunded: $32.")

    say(page, "And the lantern.")
    button(page, "Deny").click()
    expect_last(page, ".assistant", "The lantern stays.")
    expect_last(page, ".result", "[ERROR] denied: the user declined")
    expect(button(page, "Approve")).to_have_count(0)

    # This reply never ends, so what shows was streamed.
    say(page, markup)
    expect_markup_as_text(page)
    expect(page.locator(".result")).to_have_count(4)
    expect(button(page, "Send")).to_be_disabled()

    # The run outlives a reload, and a message that it keeps out is not lost.
    page.reload()
    say(page, "Hello?")
    expect(page.get_by_role("alert")).to_contain_text("An answer is on its way")
    expect(page.get_by_label("Message")).to_have_value("Hello?")

    restart_host()
    page.reload()
    button(page, "Continue").click()
    expect_last(page, ".assistant", markup)
    expect(button(page, "Send")).to_be_enabled()
    expect_markup_as_text(page)
    expect(button(page, "Continue")).to_have_count(0)


with sync_playwright() as playwright:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "there is no chromium on PATH"
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    # Playwright makes a new, empty profile.
    browser = playwright.chromium.launch(
        executable_path=chromium, headless=True, args=FLAGS, chromium_sandbox=not is_root
    )
    pages = [browser.new_page(viewport={"width": 760, "height": 520}) for _ in range(2)]
    errors = []
    for each in pages:
        each.set_default_timeout(60_000)
        each.on("pageerror", lambda error: errors.append(error))
    converse(*pages)
    assert not errors, errors
    browser.close()
