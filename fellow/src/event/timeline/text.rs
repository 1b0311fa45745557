//! A timeline as text for a terminal.

use std::{fmt, time::Duration};

use super::{
    Timeline,
    item::Item,
    row::{Calendar, Row},
    words::length,
};
use crate::text::{harmless, head_and_tail, on_one_line};

const BAR_WIDTH: usize = 8;
/// The time, the bar and the duration.
const MARGIN: usize = 8 + 1 + BAR_WIDTH + 1 + 7;
const MAX_PART: usize = 600;

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", on_one_line(&self.title()))?;
        writeln!(f, "{}", on_one_line(&self.facts().join(" · ")))?;
        for doubt in self.doubts() {
            writeln!(f, "{}", on_one_line(&head_and_tail(&doubt, MAX_PART)))?;
        }
        let mut printer = Printer {
            to: f,
            longest: self.longest(),
            calendar: Calendar::default(),
        };
        self.items
            .iter()
            .try_for_each(|item| printer.item(item, item, 0))
    }
}

struct Printer<'a, 'f> {
    to: &'a mut fmt::Formatter<'f>,
    longest: Duration,
    calendar: Calendar,
}

impl Printer<'_, '_> {
    fn item(&mut self, item: &Item, outermost: &Item, depth: usize) -> fmt::Result {
        let row = Row::of(item);
        let (day, time) = self.calendar.turn_to(item);
        if let Some(day) = day {
            writeln!(self.to, "\n{day}")?;
        }
        let bar = item
            .bar(outermost, self.longest)
            .map(bar)
            .unwrap_or_default();
        let took = item.working_time().map(length).unwrap_or_default();
        let indent = "  ".repeat(depth + 1);
        let mut heading = row.title.into_owned();
        for fact in &row.facts {
            heading = heading + " · " + fact;
        }
        let heading = on_one_line(&heading);
        writeln!(
            self.to,
            "{time:8} {bar:BAR_WIDTH$} {took:>7}{indent}{heading}"
        )?;

        self.part("", &row.body, &indent)?;
        for child in &item.children {
            self.item(child, outermost, depth + 1)?;
        }
        for ending in &row.endings {
            self.part(&format!("{}: ", ending.label), &ending.text, &indent)?;
        }
        Ok(())
    }

    /// Each line has a mark, so that none can pass for an item.
    fn part(&mut self, label: &str, text: &str, indent: &str) -> fmt::Result {
        let limit = if self.to.alternate() {
            usize::MAX
        } else {
            MAX_PART
        };
        let text = harmless(&head_and_tail(text, limit));
        for line in format!("{label}{text}").lines() {
            writeln!(self.to, "{:MARGIN$}{indent}│ {line}", "")?;
        }
        Ok(())
    }
}

fn bar((start, length): (f64, f64)) -> String {
    let cells = |share: f64| (share * BAR_WIDTH as f64).round() as usize;
    let filled = match cells(length) {
        0 => "▏".to_owned(),
        cells => "█".repeat(cells),
    };
    let room = BAR_WIDTH - cells(length).max(1);
    " ".repeat(cells(start).min(room)) + &filled
}
