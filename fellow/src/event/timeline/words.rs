//! Numbers and times, as a person reads them.

use std::time::{Duration, SystemTime};

use crate::client::Usage;

/// Such as `1,200`.
pub(crate) fn number(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// Such as `1 step` or `2 steps`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", number(count as u64))
}

pub(crate) fn dollars(cost: f64) -> String {
    format!("${cost:.4}")
}

pub(super) fn tokens(usage: Usage) -> String {
    let mut text = format!("{} in", number(usage.input_tokens()));
    if usage.cached_tokens() > 0 {
        text += &format!(" ({} cached)", number(usage.cached_tokens()));
    }
    text + &format!(", {} out", number(usage.output_tokens()))
}

pub(super) fn length(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        1..100 => format!("{seconds:.1} s"),
        100..6000 => format!("{:.0} min", seconds / 60.0),
        6000..172_800 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.1} d", seconds / 86_400.0),
    }
}

/// The day and the time of day in UTC, such as `Sat, 02 Jan 2027` and `15:57:44`.
pub(super) fn day_and_time(time: SystemTime) -> (String, String) {
    let written = httpdate::fmt_http_date(time);
    let written = written.trim_end_matches(" GMT");
    let (day, time) = written.rsplit_once(' ').unwrap_or_default();
    (day.to_owned(), time.to_owned())
}
