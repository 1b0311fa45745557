//! Reads the records of a conversation.

use super::{
    database::{Database, Driver},
    row::Row,
    statement::Statement,
};
use crate::error::{Error, ErrorKind};

const MAX_ID_BYTES: usize = 1000;

const READ: &str = "
    SELECT position, record FROM fellow_records
    WHERE conversation = (SELECT key FROM fellow_conversations WHERE id = $1) AND position >= $2
    ORDER BY position";

pub(super) async fn read<D: Driver>(
    database: &Database<D>,
    id: &str,
    from: u64,
) -> Result<Vec<String>, Error> {
    let id = checked_id(id)?;
    let statement = || Statement::new(READ).bind(id).bind(bigint(from));
    let numbered = |row: &D::Row| Ok((row.integer(0)?, row.bytes(1)?));
    let rows = database
        .read("read a conversation", statement, numbered)
        .await?;
    decode(id, from, rows)
}

/// The records in these rows of a position and a record, which must start at `from` with no gap.
pub(super) fn decode(id: &str, from: u64, rows: Vec<(i64, Vec<u8>)>) -> Result<Vec<String>, Error> {
    let mut records = Vec::with_capacity(rows.len());
    for ((position, record), expected) in rows.into_iter().zip(bigint(from)..=i64::MAX) {
        let damaged = |problem| {
            let message = format!("record {expected} of conversation {id:?} is {problem}");
            Error::new(ErrorKind::Unreadable, message)
        };
        if position != expected {
            return Err(damaged("missing"));
        }
        records.push(String::from_utf8(record).map_err(|_| damaged("not UTF-8"))?);
    }
    Ok(records)
}

pub(super) fn checked_id(id: &str) -> Result<&str, Error> {
    if !(1..=MAX_ID_BYTES).contains(&id.len()) {
        let message = format!("a conversation's id must have 1 to {MAX_ID_BYTES} bytes");
        return Err(Error::setup(message));
    }
    Ok(id)
}

/// No conversation is long enough, and no time late enough, for the clamping to matter.
pub(super) fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
