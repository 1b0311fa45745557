"""Uses the web host's page in Chromium."""

import base64
import os
import re
import sys

from playwright.sync_api import Browser, Page, expect
from stage import (
    FOLDER,
    FOR_BOTH_PAGES,
    HOME,
    PHONE,
    agree,
    answers,
    button,
    expect_rest,
    look,
    new_browser,
    open_tab,
    play,
    run,
    say,
    wish,
)

ADA, GRACE, SAM = (HOME + path for path in sys.argv[3:])
TIME = r"\w{3},? \d?\d:\d\d"


def paid() -> list[str]:
    file = FOLDER / "refunds.txt"
    lines = file.read_text().splitlines() if file.exists() else []
    return [line.rsplit(" ", 1)[0] for line in lines]


def a_reminder_waits_while_the_chat_goes_on(page: Page) -> None:
    say(page, "Remind me tomorrow to post the parcel.")
    expect(page.locator(".call .state")).to_have_text(re.compile(f"Waiting until {TIME}"))
    agree(page)
    say(page, "Remind me in a moment.")
    agree(page, "Time to post the parcel.")
    expect(page.locator(".call .state")).to_have_text([re.compile("Waiting until"), "✓ Done"])


def a_manager_corrects_a_refund_while_a_reply_streams(page: Page) -> None:
    say(page, "My teapot arrived with a chipped lid.")
    agree(page, "asked a manager")
    refund = page.locator(".call").last
    expect(refund).to_have_text(re.compile(rf"Refund \$32 on order 1042Waiting for a manager until {TIME}"))
    say(page, "Is it safe to use meanwhile?")
    agree(page, "Yes")
    expect(page.locator("#chats .status").first).to_have_text("Waiting")

    wish("restart")
    inbox = open_tab(page.context, SAM)
    expect(inbox.locator(".question")).to_have_text("Refund order 1042 (Teapot, $32)?")
    inbox.get_by_label("Amount").fill("20")
    expect(page.get_by_role("alert")).to_be_hidden()
    look(page, "web-host-chat")
    if path := os.environ.get("FELLOW_SCREENSHOT"):
        take_picture(page, inbox, path)
    # This is the other manager's tab, whose card is about to be out of date.
    late = open_tab(page.context, SAM)
    expect(late.locator(".request")).to_be_visible()
    waiting = late.request.get(HOME + "inbox", headers={"authorization": "Bearer " + SAM.split("#")[1]}).json()
    late.route("**/decisions", lambda route: route.fulfill(json=[]))
    late.route("**/inbox", lambda route: route.fulfill(json=waiting) if route.request.method == "GET" else route.fallback())

    say(page, "What is on the menu?")
    expect(answers(page).last).to_have_text("Leek soup,")
    button(inbox, "Approve").dblclick()
    expect(inbox.locator(".verdict")).to_contain_text("Sam approved $20")
    expect(inbox.get_by_role("alert")).to_be_hidden()
    button(late, "Approve").click()
    expect(late.get_by_role("alert")).to_have_text("That was decided already.")
    late.unroute_all(behavior="wait")
    late.close()
    wish("go on")
    agree(page, "$20")
    expect(refund).to_have_text("Refund $20 on order 1042✓ Done")
    expect(inbox.locator(".result")).to_have_text("✓ Refunded $20 on order 1042.")
    inbox.close()
    assert paid() == ["1042 $20"]


def a_manager_sees_what_became_of_each_decision(page: Page) -> None:
    inbox = open_tab(page.context, HOME + "?inbox")
    say(page, "Please refund the lantern too.")
    inbox.get_by_label("Amount").fill("50")
    button(inbox, "Approve").click()
    expect(inbox.locator(".result").first).to_have_text("Not paid: that is more than the order cost")
    agree(page, "more than the order cost")

    say(page, "Refund the teapot.")
    expect(inbox.locator(".refunded")).to_have_text("$20 has been refunded on this order.")
    look(inbox, "web-host-inbox")
    inbox.get_by_label("Reason").fill("it was refunded last week")
    inbox.get_by_label("Reason").press("Enter")
    expect(inbox.locator(".verdict").first).to_have_text("Sam denied it: it was refunded last week")
    agree(page, "it was refunded last week")

    say(page, "Please refund the lantern too.")
    expect(inbox.locator(".request")).to_be_visible()
    agree(page, "asked a manager")
    button(page, "Edit").last.click()
    say(page, "I will keep the lantern.")
    agree(page, "keep the lantern")
    expect(inbox.locator(".request")).to_have_count(0)
    inbox.close()
    assert paid() == ["1042 $20"]


def many_tabs_are_signed_in_and_can_send(page: Page) -> None:
    say(page, "What is on the menu?")
    expect(answers(page)).to_have_text("Leek soup,")
    tabs = [open_tab(page.context, page.url) for _ in range(6)]
    for tab in tabs:
        expect(button(tab, "Stop")).to_be_visible()
    # The model holds its reply, so nothing would free a connection before the server's 25 s are up.
    with tabs[-1].expect_response(HOME + "chats/*/stop", timeout=15_000):
        button(tabs[-1], "Stop").click()
    expect_rest(tabs[-1])
    say(tabs[-1], "Hello.")
    for tab in tabs:
        expect(answers(tab).last).to_have_text("You said: Hello.")
        tab.close()
    agree(page, "Hello.")


def spaces_are_no_message_and_the_chats_fold_away_on_a_phone(page: Page) -> None:
    say(page, "   ")
    expect(page.get_by_role("alert")).to_have_text("Write a message first.")
    page.set_viewport_size(PHONE)
    expect(page.get_by_role("link", name="New chat")).to_be_hidden()
    button(page, "Your chats").click()
    look(page, "web-host-menu")
    page.get_by_role("link", name="My teapot arrived").click()
    expect(page.locator(".call").last).to_contain_text("Refund $20")


def others_see_nothing(browser: Browser, url: str) -> None:
    page = open_tab(new_browser(browser), url)
    expect(page.get_by_role("alert")).to_contain_text("Open one of the links")
    with page.expect_response(f"{HOME}chats"):
        page.goto(url + GRACE.removeprefix(HOME))
    expect(page.locator("#user")).to_have_text("Grace")
    expect(page.locator("#log > *, #chats > *")).to_have_count(0)


def take_picture(chat: Page, inbox: Page, path: str) -> None:
    """Puts the pages side by side."""
    images = ""
    for page, width in [(chat, 830), (inbox, 370)]:
        before = page.viewport_size
        page.set_viewport_size({"width": width, "height": 480})
        shot = base64.b64encode(page.screenshot()).decode()
        page.set_viewport_size(before)
        frame = "height: 480px; border: 1px solid #d5d3cc; border-radius: 12px"
        images += f'<img style="{frame}" src="data:image/png;base64,{shot}">'
    sheet = open_tab(chat.context, "about:blank")
    sheet.set_viewport_size({"width": 1240, "height": 500})
    sheet.set_content(f'<div style="display: inline-flex; gap: 16px">{images}</div>')
    sheet.locator("div").screenshot(path=path, omit_background=True)
    sheet.close()


def main(browser: Browser) -> None:
    context = new_browser(browser, device_scale_factor=2 if "FELLOW_SCREENSHOT" in os.environ else 1)
    page = open_tab(context, ADA)
    expect(page.locator("#user")).to_have_text("Ada")
    assert "#" not in page.url
    say(page, "When do you open?")
    agree(page, "open")
    others_see_nothing(browser, page.url)
    page.close()

    own = [
        a_reminder_waits_while_the_chat_goes_on,
        a_manager_corrects_a_refund_while_a_reply_streams,
        a_manager_sees_what_became_of_each_decision,
        many_tabs_are_signed_in_and_can_send,
        spaces_are_no_message_and_the_chats_fold_away_on_a_phone,
    ]
    play(context, own + FOR_BOTH_PAGES)


run(main)
