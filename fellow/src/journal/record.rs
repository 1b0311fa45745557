//! An entry as one line of a store, in each version of the format.

use std::{
    sync::OnceLock,
    time::{Duration, Instant, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use crate::{
    error::{Error, ErrorKind},
    message::ERROR_PREFIX,
    output::Failure,
};

pub(super) const FORMAT_VERSION: u64 = 3;

/// The end of the year 9999, which every system's clock and every database can hold.
const LAST_MICROSECOND: u64 = 253_402_300_799_000_000;

/// serde_json writes an object whose key starts with this, but reads it as something else.
const RESERVED_KEY: &str = "$serde_json::private::";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub(crate) entry: Entry,
    /// The call to the sub-agent whose entry this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<String>,
    /// Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<Time>,
    /// The id of the letter whose last entry this is, which it also has as an item of the inbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) item: Option<Box<str>>,
}

/// Microseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(u64);

impl Time {
    /// It follows tokio's clock where a test has let that run ahead of the system's.
    pub(crate) fn now() -> Self {
        static FIRST_AHEAD: OnceLock<(Instant, Time)> = OnceLock::new();
        let of_tokio = tokio::time::Instant::now().into_std();
        let real = Instant::now();
        if of_tokio <= real {
            return SystemTime::now().into();
        }
        // With one fixed point, the times in such a test do not depend on how fast it runs.
        let (instant, time) = FIRST_AHEAD.get_or_init(|| (real, SystemTime::now().into()));
        time.after(of_tokio.saturating_duration_since(*instant))
    }

    pub(crate) fn after(self, duration: Duration) -> Self {
        let micros = duration.as_micros().try_into().unwrap_or(u64::MAX);
        Self(self.0.saturating_add(micros).min(LAST_MICROSECOND))
    }

    pub(super) fn just_before(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// Completes when the time has come.
    pub(crate) async fn reached(self) {
        // The system's clock and tokio's may drift apart.
        while Self::now() < self {
            tokio::time::sleep(self.since(Self::now())).await;
        }
    }

    /// Zero if `earlier` is not.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let since = time.duration_since(SystemTime::UNIX_EPOCH);
        Self(0).after(since.unwrap_or_default())
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        Self::UNIX_EPOCH + Duration::from_micros(time.0.min(LAST_MICROSECOND))
    }
}

impl Record {
    pub(super) fn new(agent: Option<&str>, entry: Entry, time: Time) -> Self {
        Self {
            entry,
            agent: agent.map(str::to_owned),
            time: Some(time),
            item: None,
        }
    }

    pub(crate) fn to_line(&self) -> Result<String, Error> {
        let failed =
            |error| Error::new(ErrorKind::Store, "cannot encode an entry").with_source(error);
        let line = serde_json::to_string(self).map_err(failed)?;
        if line.contains(RESERVED_KEY) {
            serde_json::from_str::<Self>(&line).map_err(failed)?;
        }
        Ok(line)
    }

    pub(crate) fn from_line(line: &str) -> Result<Self, String> {
        let mut record: Self = serde_json::from_str(line).map_err(|error| {
            // A newer header may have any shape.
            match serde_json::from_str::<Versioned>(line) {
                Ok(Versioned { version }) if version > FORMAT_VERSION => too_new(version),
                _ => format!("it is damaged: {error}"),
            }
        })?;
        if let Entry::Conversation { version, .. } | Entry::Format { version } = record.entry
            && !(1..=FORMAT_VERSION).contains(&version)
        {
            return Err(too_new(version));
        }
        if record.time.is_none() {
            record.entry = from_format_1(record.entry);
        }
        Ok(record)
    }
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

fn too_new(version: u64) -> String {
    format!(
        "it has format version {version}, and this Fellow reads versions 1 to {FORMAT_VERSION}; \
         a newer Fellow is needed"
    )
}

/// Format 1 tells a failure only by its text.
fn from_format_1(entry: Entry) -> Entry {
    let Entry::CallFinished { message, cause, .. } = entry else {
        return entry;
    };
    let failure = failure_in_text(&message.text());
    let message = match failure {
        Some(_) => message.into_error(),
        None => message,
    };
    Entry::CallFinished {
        message,
        failure,
        cause,
        remarks: None,
    }
}

/// What the wording of format 1 says about a result.
pub(super) fn failure_in_text(text: &str) -> Option<Failure> {
    let message = text.strip_prefix(ERROR_PREFIX)?.trim_start();
    let after_name = message
        .strip_prefix('`')
        .and_then(|rest| rest.split_once('`'));
    let timed_out = after_name.is_some_and(|(_, rest)| rest.starts_with(" timed out after "));
    if timed_out || message.starts_with("interrupted: ") {
        return Some(Failure::Unknown);
    }
    if message.starts_with("denied: ") {
        return Some(Failure::Denied);
    }
    Some(Failure::Error)
}

/// Whether the words of a failure say that its call was cut short. Before format 3, such a result
/// was a plain error if its command was idempotent, or had panicked.
pub(super) fn tells_of_a_loss(text: &str) -> bool {
    let Some(failure) = failure_in_text(text) else {
        return false;
    };
    let after_name = text.splitn(3, '`').nth(2);
    failure == Failure::Unknown || after_name.is_some_and(|rest| rest.starts_with(" panicked: "))
}

/// An id that no other conversation has.
pub(crate) fn new_uid() -> String {
    let mut bytes = [0; 16];
    if getrandom::fill(&mut bytes).is_err() {
        // An id must be unique, but need not be secret.
        fastrand::Rng::with_seed(Time::now().0 ^ fastrand::u64(..)).fill(&mut bytes);
    }
    format!("{:032x}", u128::from_ne_bytes(bytes))
}
