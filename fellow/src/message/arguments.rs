//! Reads the JSON that models write, mending only the slips that need no schema to understand.

use std::{borrow::Cow, fmt};

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

const MAX_BYTES: usize = 8 << 20;
pub(crate) const MAX_DEPTH: usize = 64;
/// How many times over JSON may have been put in a string. Each is another pass over the text.
pub(crate) const MAX_QUOTINGS: usize = 4;
/// From here on, a float cannot tell neighbouring integers apart.
pub(crate) const EXACT_FLOAT_LIMIT: u64 = 1 << 53;

/// Why a text holds no JSON. It displays as advice to the model.
#[derive(Debug)]
pub(crate) enum Unreadable {
    TooLarge,
    TooDeep,
    CutOff,
    Syntax(serde_json::Error),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => {
                write!(
                    f,
                    "are larger than {} MB. Send smaller pieces.",
                    MAX_BYTES >> 20
                )
            }
            Self::TooDeep => write!(f, "are nested more than {MAX_DEPTH} levels deep."),
            Self::CutOff => f.write_str(
                "were cut off: the JSON is not complete. Send smaller pieces, in several calls.",
            ),
            Self::Syntax(error) => write!(f, "are not valid JSON: {error}. Send one JSON object."),
        }
    }
}

/// Reads a call's arguments. Nothing and `null` are no arguments; a string is read once more.
pub(crate) fn parse_arguments(text: &str) -> Result<Value, Unreadable> {
    parse_quoted(text, MAX_QUOTINGS)
}

fn parse_quoted(text: &str, quotings: usize) -> Result<Value, Unreadable> {
    if text.len() <= MAX_BYTES && text.trim().is_empty() {
        return Ok(Value::Object(Map::new()));
    }
    match parse(text, MAX_DEPTH)? {
        Value::Null => Ok(Value::Object(Map::new())),
        Value::String(inner) if quotings > 0 => match parse_quoted(&inner, quotings - 1) {
            Err(Unreadable::Syntax(_)) => Ok(Value::String(inner)),
            parsed => parsed,
        },
        value => Ok(value),
    }
}

/// Reads JSON that may have a code fence or trailing commas. What was cut off is never completed.
pub(crate) fn parse(text: &str, max_depth: usize) -> Result<Value, Unreadable> {
    if text.len() > MAX_BYTES {
        return Err(Unreadable::TooLarge);
    }
    let tidy = tidy(without_fence(text), max_depth)?;
    serde_json::from_str(&tidy)
        .and_then(|Sound| serde_json::from_str(&tidy))
        .map_err(|error| {
            if error.is_eof() {
                Unreadable::CutOff
            } else {
                Unreadable::Syntax(error)
            }
        })
}

/// What to send back to a provider in place of `text`, unless that is a sound JSON object.
pub(super) fn valid_stand_in(text: &str) -> Option<String> {
    let sound = text.len() <= MAX_BYTES
        && text.trim_start().starts_with('{')
        && serde_json::from_str::<Sound>(text).is_ok()
        && tidy(text, MAX_DEPTH).is_ok();
    (!sound).then(|| match parse_arguments(text) {
        Ok(object @ Value::Object(_)) => object.to_string(),
        _ => "{}".to_owned(),
    })
}

/// JSON that reads as a [`Value`] of the same shape, found out without building one. `IgnoredAny`
/// would pass half a surrogate pair or `1e999`, for which a server may refuse every later request.
struct Sound;

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// serde_json reads the string under this key as more JSON, which no depth limit has seen.
const RAW_VALUE_KEY: &str = "$serde_json::private::RawValue";

impl<'de> Deserialize<'de> for Sound {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for Sound {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self) = items.next_element()? {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((Key(key), Self)) = fields.next_entry()? {
            if key == RAW_VALUE_KEY {
                return Err(de::Error::custom(format!("the key `{key}` is reserved")));
            }
        }
        Ok(self)
    }
}

pub(crate) fn without_fence(text: &str) -> &str {
    let text = text.trim();
    let Some(fenced) = text.strip_prefix("```") else {
        return text;
    };
    let body = fenced.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    body.strip_suffix("```").unwrap_or(body).trim()
}

/// One pass that checks the depth, drops trailing commas, and respells as integers the whole
/// numbers that a float would round.
fn tidy(text: &str, max_depth: usize) -> Result<Cow<'_, str>, Unreadable> {
    let bytes = text.as_bytes();
    let (mut tidied, mut copied) = (String::new(), 0);
    let (mut at, mut depth, mut previous) = (0, 0usize, b' ');
    while let Some(&byte) = bytes.get(at) {
        let mut end = at + 1;
        let mut replacement = None;
        match byte {
            b'"' => end = string_end(bytes, end),
            b'{' | b'[' if depth == max_depth => return Err(Unreadable::TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' if !matches!(previous, b'{' | b'[' | b',') => {
                let next = bytes[end..].iter().find(|byte| !byte.is_ascii_whitespace());
                replacement = matches!(next, Some(b'}' | b']')).then(|| " ".to_owned());
            }
            b'-' | b'0'..=b'9' => {
                let in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                end += bytes[end..].iter().take_while(in_number).count();
                replacement = large_whole_float(&text[at..end]);
            }
            _ => {}
        }
        if let Some(replacement) = replacement {
            tidied.extend([&text[copied..at], &replacement]);
            copied = end;
        }
        if !byte.is_ascii_whitespace() {
            previous = byte;
        }
        at = end;
    }
    Ok(if copied == 0 {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(tidied + &text[copied..])
    })
}

fn string_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(&byte) = bytes.get(at) {
        at += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            return at;
        }
    }
    bytes.len()
}

fn large_whole_float(literal: &str) -> Option<String> {
    let whole = literal
        .contains(['.', 'e', 'E'])
        .then(|| exact_integer(literal))??;
    (whole.as_i128()?.unsigned_abs() >= EXACT_FLOAT_LIMIT.into()).then(|| whole.to_string())
}

/// The 64-bit integer that a JSON number such as `7`, `7.0` or `7e3` spells, worked out without
/// floats.
pub(crate) fn exact_integer(literal: &str) -> Option<Number> {
    literal.parse::<Number>().ok()?;
    let (mantissa, exponent) = literal.split_once(['e', 'E']).unwrap_or((literal, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let shift = exponent
        .parse::<i32>()
        .ok()?
        .checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10i128.checked_pow(shift.unsigned_abs())?;
    let value = match shift {
        0.. => digits.checked_mul(scale)?,
        _ => (digits % scale == 0).then_some(digits / scale)?,
    };
    u64::try_from(value)
        .map(Number::from)
        .or(i64::try_from(value).map(Number::from))
        .ok()
}

/// Whether a value is nested more deeply than a stored conversation could be read back.
pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn exceeds(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels == 0 || items.iter().any(|v| exceeds(v, levels - 1)),
            Value::Object(fields) => levels == 0 || fields.values().any(|v| exceeds(v, levels - 1)),
            _ => false,
        }
    }
    exceeds(value, MAX_DEPTH)
}
