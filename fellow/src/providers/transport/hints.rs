//! What a failed response says about trying again, and about its request.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use regex_lite::Regex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

/// OpenAI and Groq write "try again in 1m2.5s", Azure "retry after 20 seconds", and Gemini "retry
/// in 26.3s".
static INVITATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:try again|retry) (?:in|after) (?:about )?").expect("the pattern is valid")
});
static AMOUNT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ ?(\d+(?:\.\d+)?) ?([a-z]+)").expect("the pattern is valid"));

/// Where OpenAI, Anthropic, Bedrock and Azure put their id of a request.
static REQUEST_ID_HEADERS: [HeaderName; 4] = [
    HeaderName::from_static("x-request-id"),
    HeaderName::from_static("request-id"),
    HeaderName::from_static("x-amzn-requestid"),
    HeaderName::from_static("apim-request-id"),
];

pub(super) fn request_id(headers: &HeaderMap) -> Option<HeaderValue> {
    REQUEST_ID_HEADERS
        .iter()
        .find_map(|name| headers.get(name))
        .cloned()
}

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    header(headers, "x-should-retry")?.parse().ok()
}

pub(super) fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let date = || {
        let date = httpdate::parse_http_date(header(headers, "retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms")
        .and_then(|millis| duration(millis / 1000.0))
        .or_else(|| duration(number("retry-after")?))
        .or_else(date)
}

/// The longest wait that a report asks for, in its fields or in its lowercase `words`.
pub(super) fn wait_in_report(report: &Value, words: &str) -> Option<Duration> {
    let details = report["details"].as_array().into_iter().flatten();
    let in_details = details.filter_map(|detail| leading_duration(detail["retryDelay"].as_str()?));
    let in_fields = [
        &report["retry_after"],
        &report["metadata"]["retry_after_seconds"],
    ]
    .into_iter()
    .filter_map(|seconds| duration(seconds.as_f64()?));
    let in_words = INVITATION
        .find(words)
        .and_then(|invitation| leading_duration(&words[invitation.end()..]));
    in_details.chain(in_fields).chain(in_words).max()
}

/// Reads a duration such as `1m2.5s` or `20 seconds` from the start of the text.
fn leading_duration(mut text: &str) -> Option<Duration> {
    let mut total = None;
    while let Some(amount) = AMOUNT.captures(text) {
        let seconds_in_unit = match &amount[2] {
            "ms" | "millisecond" | "milliseconds" => 0.001,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => break,
        };
        *total.get_or_insert(0.0) += amount[1].parse::<f64>().ok()? * seconds_in_unit;
        text = &text[amount[0].len()..];
    }
    duration(total?)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn duration(seconds: f64) -> Option<Duration> {
    if seconds.is_nan() || seconds < 0.0 {
        return None;
    }
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
