//! Splits a connection string into its options, in both of libpq's forms.
//!
//! A general parser of URLs will not do. libpq takes a URL without a host or with several, and a
//! password that holds `#` or `?`, and it does not read `+` as a space.

use percent_encoding::percent_decode_str;

use crate::error::Error;

/// Names and values, in the order in which they were written.
pub(super) type Pairs = Vec<(String, String)>;

/// No error quotes the string, since it may hold a password.
pub(super) fn malformed() -> Error {
    Error::setup(
        "the database URL must look like postgres://user:password@host:5432/name, with any / or % \
         in the password percent-encoded, or like `host=localhost dbname=name`",
    )
}

/// `is_option` tells a query from a password that has a `?` in it.
pub(super) fn parse(text: &str, is_option: impl Fn(&str) -> bool) -> Result<Pairs, Error> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let is_postgres = |scheme: &str| matches!(&*scheme.to_lowercase(), "postgres" | "postgresql");
    let pairs = match text.split_once("://") {
        Some((scheme, rest)) if is_postgres(scheme) => url(rest, is_option),
        // An empty string is more likely a variable that was not set than a wish for the defaults.
        _ if text.is_empty() => None,
        _ => keywords(text),
    };
    pairs.ok_or_else(malformed)
}

/// Reads `user:password@host:port,host:port/name?option=value&..`, of which any part may be missing.
fn url(text: &str, is_option: impl Fn(&str) -> bool) -> Option<Pairs> {
    let mut pairs = Pairs::new();
    let (user, rest) = split_user(text, is_option);
    let (user, password) = user.split_once(':').unwrap_or((user, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, name) = rest.split_once('/').unwrap_or((rest, ""));
    let servers = servers.split(',').map(split_port);
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.collect::<Option<_>>()?;
    for (option, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", name),
    ] {
        if !value.is_empty() {
            pairs.push((option.to_owned(), decoded(value)?));
        }
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (option, value) = pair.split_once('=')?;
        pairs.push((decoded(option)?, decoded(value)?));
    }
    Some(pairs)
}

/// The user with the password, and what follows their `@`.
fn split_user(text: &str, is_option: impl Fn(&str) -> bool) -> (&str, &str) {
    let starts_query = |at: usize| {
        let option = text[at + 1..].split_once('=');
        text[..at].contains('@') || option.is_some_and(|(name, _)| is_option(name))
    };
    let mut marks = text.match_indices(['/', '?']);
    let end = marks.find(|&(at, mark)| mark == "/" || starts_query(at));
    match text[..end.map_or(text.len(), |(at, _)| at)].rfind('@') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => ("", text),
    }
}

fn split_port(server: &str) -> Option<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Some(server.split_once(':').unwrap_or((server, "")));
    };
    match bracketed.split_once(']')? {
        (address, "") => Some((address, "")),
        (address, port) => Some((address, port.strip_prefix(':')?)),
    }
}

/// A NUL would end the value early in the first message to the server, and start another option.
fn decoded(text: &str) -> Option<String> {
    let text = percent_decode_str(text).decode_utf8().ok()?;
    Some(text.into_owned()).filter(|text| !text.contains('\0'))
}

/// Reads `host=localhost password='it\'s secret'`.
fn keywords(mut text: &str) -> Option<Pairs> {
    let mut pairs = Pairs::new();
    while !text.is_empty() {
        let (option, rest) = text.split_once('=')?;
        let option = option.trim_end();
        let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        if option.is_empty() || !option.chars().all(is_word) {
            return None;
        }
        let (value, rest) = keyword_value(rest.trim_start())?;
        pairs.push((option.to_owned(), value));
        text = rest.trim_start();
    }
    Some(pairs)
}

/// The value at the start of the text, and what follows it.
fn keyword_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let mut characters = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        match (characters.next(), quoted) {
            (None, Some(_)) | (Some('\0'), _) => return None,
            (None, None) | (Some('\''), Some(_)) => break,
            (Some(space), None) if space.is_whitespace() => break,
            (Some('\\'), _) => value.extend(characters.next()),
            (Some(character), _) => value.push(character),
        }
    }
    Some((value, characters.as_str()))
}
