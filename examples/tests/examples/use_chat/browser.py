"""Uses the React page in Chromium."""

import base64
import json

from playwright.sync_api import Browser, Page, expect
from stage import FOLDER, FOR_BOTH_PAGES, agree, button, look, new_browser, play, run, say, wish

PHOTO = """(color) => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 320, height: 220 });
    Object.assign(canvas.getContext("2d"), { fillStyle: color }).fillRect(0, 0, 320, 220);
    return canvas.toDataURL().split(",")[1];
}"""


def bookings() -> list[object]:
    file = FOLDER / "bookings.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def a_booking_streams_and_is_made_once(page: Page) -> None:
    call = page.locator(".call")
    say(page, "A table for four on Friday, please.")
    expect(page.locator(".call.input-streaming .details")).to_have_text("Friday at 19:00 · 4 guests · By the win")
    wish("go on")
    expect(call).to_contain_text("By the window")
    agree(page)
    look(page, "use-chat-approval")
    assert bookings() == []

    page.reload()
    button(page, "Approve").click()
    agree(page, "booked")
    expect(call).to_contain_text("Done")

    button(page, "Regenerate").click()
    expect(page.locator(".call.input-streaming")).to_be_visible()
    wish("go on")
    agree(page, "booked")
    assert bookings() == [["Friday at 19:00", 4, "By the window"]]


def a_booking_is_denied_with_a_reason_or_by_a_message(page: Page) -> None:
    say(page, "A table for two on Sunday.")
    page.get_by_label("Reason").fill("we are away")
    button(page, "Deny").click()
    agree(page, "we are away")

    say(page, "A table for two on Sunday.")
    expect(button(page, "Approve")).to_be_enabled()
    say(page, "Never mind.")
    agree(page, "Never mind.")
    expect(page.locator(".call .state")).to_have_text(["Declined", "Declined"])
    assert len(bookings()) == 1


def the_browser_answers_a_command(page: Page) -> None:
    say(page, "What is my time zone?")
    agree(page, "Europe/Oslo")
    expect(page.locator(".call .state")).to_have_text("✓ Done")


def two_large_photos_are_sent(page: Page) -> None:
    pictures = [base64.b64decode(page.evaluate(PHOTO, color)) for color in ("#d9a066", "#6a9a7b")]
    files = [
        {"name": f"dish-{number}.png", "mimeType": "image/png", "buffer": picture.ljust(900_000, b"\0")}
        for number, picture in enumerate(pictures)
    ]
    page.locator("input[type=file]").set_input_files(files)
    expect(page.locator(".attached button")).to_have_count(2)
    say(page, "Can you cook these?")
    agree(page, "cook these")
    expect(page.locator(".user img")).to_have_count(2)
    say(page, "And a cake?")
    agree(page, "a cake")

    button(page, "Edit").first.click()
    look(page, "use-chat-edit")
    button(page, "Remove photo").first.click()
    say(page, "Only this one.")
    agree(page, "this one")
    expect(page.locator(".user img")).to_have_count(1)


def main(browser: Browser) -> None:
    own = [
        a_booking_streams_and_is_made_once,
        a_booking_is_denied_with_a_reason_or_by_a_message,
        the_browser_answers_a_command,
        two_large_photos_are_sent,
    ]
    play(new_browser(browser), own + FOR_BOTH_PAGES)


run(main)
