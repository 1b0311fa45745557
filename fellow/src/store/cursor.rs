//! A place in the list of conversations.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// The end of the year 9999, which every platform's clock and every database can hold.
const LATEST_MICROS: u64 = 253_402_300_799_999_999;

/// Where a page of conversations ends, to ask for the next with
/// [`after`](crate::ConversationQuery::after).
///
/// As text it is safe in a URL, and `parse` reads it back. Cursors are ordered by time and then by
/// the id's bytes, and pages go from the greatest to the least.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PageCursor {
    micros: u64,
    id: String,
}

impl PageCursor {
    pub(super) fn new(updated_at: Option<SystemTime>, id: &str) -> Self {
        Self {
            micros: updated_at.map_or(0, unix_micros),
            id: id.to_owned(),
        }
    }

    /// The time of the page's last conversation, to the microsecond. It is the Unix epoch for a
    /// conversation that has no time.
    pub fn updated_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_micros(self.micros)
    }

    /// The id of the page's last conversation.
    pub fn id(&self) -> &str {
        &self.id
    }

    fn decode(text: &str) -> Option<Self> {
        let (micros, id) = text.split_once('.')?;
        let micros = micros.parse().ok()?;
        if micros > LATEST_MICROS {
            return None;
        }
        let id = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(id).ok()?).ok()?;
        Some(Self { micros, id })
    }
}

/// The microseconds since 1970, held within the years 1970 to 9999.
pub(crate) fn unix_micros(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    let micros = since_epoch.unwrap_or_default().as_micros();
    micros.min(LATEST_MICROS.into()) as u64
}

impl fmt::Display for PageCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = BASE64_URL_SAFE_NO_PAD.encode(&self.id);
        write!(f, "{}.{id}", self.micros)
    }
}

impl FromStr for PageCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::decode(text).ok_or_else(|| Error::setup("this is not the cursor of a page"))
    }
}

impl From<PageCursor> for String {
    fn from(cursor: PageCursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for PageCursor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
