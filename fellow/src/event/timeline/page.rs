//! A timeline as a page. It has no script, and its policy lets it load nothing.

use std::{
    fmt::{self, Write},
    time::Duration,
};

use super::{
    Timeline,
    item::Item,
    row::{Calendar, Row, Tone},
    words::{counted, length},
};
use crate::text::{excerpt, harmless, on_one_line};

const MAX_UNFOLDED_BYTES: usize = 300;
const MAX_UNFOLDED_LINES: usize = 4;
const MAX_UNFOLDED_ITEMS: usize = 20;
const PREVIEW_BYTES: usize = 80;
/// A browser lays out only the sections that are near the screen.
const ITEMS_IN_A_SECTION: usize = 100;

/// Text that stays text, in an element or in a quoted attribute.
pub(crate) struct Escaped<'a>(pub(crate) &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        harmless(self.0)
            .chars()
            .try_for_each(|letter| match letter {
                '&' => f.write_str("&amp;"),
                '<' => f.write_str("&lt;"),
                '>' => f.write_str("&gt;"),
                '"' => f.write_str("&quot;"),
                '\'' => f.write_str("&#39;"),
                _ => f.write_char(letter),
            })
    }
}

/// A whole page around what `body` writes.
pub(crate) fn document(
    title: &str,
    body: impl Fn(&mut fmt::Formatter<'_>) -> fmt::Result,
) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n{body}</html>\n",
        title = Escaped(title),
        style = include_str!("page.css"),
        body = fmt::from_fn(body),
    )
}

pub(super) fn of(timeline: &Timeline) -> String {
    document(&timeline.title(), |to| write_timeline(timeline, to))
}

pub(crate) fn write_timeline(timeline: &Timeline, to: &mut fmt::Formatter<'_>) -> fmt::Result {
    writeln!(
        to,
        "<p class=facts>{}</p>",
        Escaped(&timeline.facts().join(" · "))
    )?;
    for doubt in timeline.doubts() {
        writeln!(
            to,
            "<p class=alarm>{}</p>",
            Escaped(&excerpt(&doubt, MAX_UNFOLDED_BYTES))
        )?;
    }
    let mut writer = Writer {
        to,
        longest: timeline.longest(),
        calendar: Calendar::default(),
    };
    for section in timeline.items.chunks(ITEMS_IN_A_SECTION) {
        writeln!(writer.to, "<section style=\"--items:{}\">", section.len())?;
        for item in section {
            writer.item(item, item)?;
        }
        writeln!(writer.to, "</section>")?;
    }
    Ok(())
}

struct Writer<'a, 'f> {
    to: &'a mut fmt::Formatter<'f>,
    longest: Duration,
    calendar: Calendar,
}

impl Writer<'_, '_> {
    fn item(&mut self, item: &Item, outermost: &Item) -> fmt::Result {
        let row = Row::of(item);
        let (day, time) = self.calendar.turn_to(item);
        if let Some(day) = day {
            writeln!(self.to, "<h3>{day}</h3>")?;
        }
        write!(
            self.to,
            "<div class=\"item {}\"><div class=head><time>{time}</time><span><b>{}</b> <small>{}</small></span>",
            class_of(row.tone),
            Escaped(&row.title),
            Escaped(&row.facts.join(" · ")),
        )?;
        if let Some(((start, share), took)) =
            item.bar(outermost, self.longest).zip(item.working_time())
        {
            write!(
                self.to,
                "<span class=took>{}</span><span class=bar><i style=\"margin-left:{:.1}%;width:{:.1}%\"></i></span>",
                length(took),
                start * 100.0,
                share * 100.0,
            )?;
        }
        self.to.write_str("</div>")?;
        self.part("body", &row.body)?;
        self.children(item, outermost)?;
        for ending in &row.endings {
            let failed = if ending.is_trouble { " failed" } else { "" };
            self.part(&format!("{}{failed}", ending.label), &ending.text)?;
        }
        writeln!(self.to, "</div>")
    }

    fn children(&mut self, call: &Item, outermost: &Item) -> fmt::Result {
        if call.children.is_empty() {
            return Ok(());
        }
        let within = || Item::all_in(&call.children);
        let count = within().count();
        let is_folded = count > MAX_UNFOLDED_ITEMS;
        if is_folded {
            let is_trouble = |row: &Row<'_>| {
                row.tone == Tone::Trouble || row.endings.iter().any(|it| it.is_trouble)
            };
            let trouble = match within().map(Row::of).filter(is_trouble).count() {
                0 => String::new(),
                troubles => format!(", <em>{}</em>", counted(troubles, "failure")),
            };
            write!(
                self.to,
                "<details class=within><summary>{}{trouble}</summary>",
                counted(count, "item")
            )?;
        } else {
            self.to.write_str("<div class=within>")?;
        }
        for child in &call.children {
            self.item(child, outermost)?;
        }
        self.to
            .write_str(if is_folded { "</details>" } else { "</div>" })
    }

    fn part(&mut self, class: &str, text: &str) -> fmt::Result {
        if text.is_empty() {
            return Ok(());
        }
        if text.len() <= MAX_UNFOLDED_BYTES && text.lines().count() <= MAX_UNFOLDED_LINES {
            return write!(
                self.to,
                "<div class=\"part {class}\">{}</div>",
                Escaped(text)
            );
        }
        write!(
            self.to,
            "<details class=\"part {class}\"><summary>{} <small>{}</small></summary>{}</details>",
            Escaped(&on_one_line(&excerpt(text, PREVIEW_BYTES))),
            counted(text.len(), "byte"),
            Escaped(text),
        )
    }
}

fn class_of(tone: Tone) -> &'static str {
    match tone {
        Tone::User => "user",
        Tone::Model => "model",
        Tone::Call => "call",
        Tone::Effect => "call effect",
        Tone::Waiting => "waiting",
        Tone::Trouble => "trouble",
        Tone::Quiet => "quiet",
    }
}
