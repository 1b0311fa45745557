//! What the headers of a failed response say about trying again.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    header(headers, "x-should-retry")?.parse().ok()
}

pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let millis = header(headers, "retry-after-ms").and_then(|text| duration(text, 1000.0));
    millis.or_else(|| {
        let text = header(headers, "retry-after")?;
        duration(text, 1.0).or_else(|| {
            let date = httpdate::parse_http_date(text).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        })
    })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn duration(number: &str, units_per_second: f64) -> Option<Duration> {
    let number = number.parse().ok().filter(|number: &f64| *number >= 0.0)?;
    Some(Duration::try_from_secs_f64(number / units_per_second).unwrap_or(Duration::MAX))
}
