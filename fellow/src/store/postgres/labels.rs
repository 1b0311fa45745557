//! Writes a conversation's label into its row.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    database::Database,
    records::{self, bigint},
    statement::Statement,
};
use crate::{
    error::{Error, ErrorKind},
    journal::Label,
    store::{label_from, unix_micros},
};

/// How many unlabelled conversations are read at once, which leaves most of a pool to others.
const READS_AT_ONCE: usize = 4;

/// The part of an `UPDATE` that sets a label, from the values with these numbers. A label that has
/// no time gets the one that the last argument names.
#[rustfmt::skip]
macro_rules! set_label {
    ($json:literal, $waiting:literal, $unfinished:literal, $halted:literal, $doubts:literal, $pairs:literal,
     $time:literal, $otherwise:literal) => {
        concat!(
            "label = $", $json,
            ", waiting = $", $waiting,
            ", unfinished = $", $unfinished,
            ", halted = $", $halted,
            ", has_doubts = $", $doubts,
            ", metadata_hashes = ARRAY(SELECT sha256(pair) FROM unnest($", $pairs, ") AS pair)",
            ", changed_at = coalesce(timestamptz 'epoch' + $", $time, " * interval '1 microsecond', ",
            $otherwise, ")"
        )
    };
}
pub(super) use set_label;

const UNLABELLED: &str = "
    SELECT key, id, length FROM fellow_conversations WHERE needs_label AND key > $1
    ORDER BY key LIMIT 200";

/// The values of a label's columns.
pub(super) struct Columns<'a> {
    label: &'a Label,
    json: Vec<u8>,
    pairs: Vec<String>,
}

impl<'a> Columns<'a> {
    pub(super) fn of(label: &'a Label) -> Result<Self, Error> {
        let json = serde_json::to_vec(label).map_err(|error| {
            Error::new(ErrorKind::Store, "cannot encode a label").with_source(error)
        })?;
        let pairs = label.metadata().iter().map(metadata_pair).collect();
        Ok(Self { label, json, pairs })
    }

    /// Adds the values that [`set_label`] needs.
    pub(super) fn bind_to(&'a self, statement: Statement<'a>) -> Statement<'a> {
        let updated_at = self.label.updated_at();
        statement
            .bind(&self.json[..])
            .bind(self.label.is_waiting())
            .bind(self.label.is_unfinished())
            .bind(self.label.is_halted())
            .bind(self.label.has_doubts())
            .bind(&self.pairs[..])
            .bind(updated_at.map(|time| bigint(unix_micros(time))))
    }
}

/// A key and its value as one text, which no other key and value give. The index holds its hash,
/// so metadata may be of any length.
pub(super) fn metadata_pair((key, value): (&String, &String)) -> String {
    format!("{}:{key}{value}", key.len())
}

/// Labels the conversations that were last appended to without a label, or under an earlier schema.
pub(super) async fn fill_in(database: &Database) -> Result<(), Error> {
    const RELABEL: &str = concat!(
        "UPDATE fellow_conversations SET ",
        set_label!(1, 2, 3, 4, 5, 6, 7, "updated_at"),
        ", labelled_records = $9 WHERE key = $8 AND needs_label AND labelled_records <= $9"
    );
    let relabel = async |(key, id, length): (i64, Vec<u8>, i64)| {
        let id = String::from_utf8_lossy(&id);
        let read = records::read(database, &id, 0).await;
        let length = read.as_ref().map_or(length, |all| bigint(all.len()));
        let label = label_from(&id, read)?;
        let columns = Columns::of(&label)?;
        let statement = || {
            columns
                .bind_to(Statement::new(RELABEL))
                .bind(key)
                .bind(length)
        };
        let labelled = database.fetch::<()>("label a conversation", statement);
        labelled.await.map(drop)
    };

    let mut last_key = 0;
    loop {
        let statement = || {
            Statement::new(UNLABELLED)
                .bind(last_key)
                .planned_each_time()
        };
        let rows: Vec<(i64, Vec<u8>, i64)> =
            database.fetch("find conversations", statement).await?;
        let Some((key, ..)) = rows.last() else {
            return Ok(());
        };
        last_key = *key;
        let work: Vec<_> = rows.into_iter().map(relabel).collect();
        let done = stream::iter(work).buffer_unordered(READS_AT_ONCE);
        done.try_collect::<()>().await?;
    }
}
