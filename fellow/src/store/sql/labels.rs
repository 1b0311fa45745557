//! Writes a conversation's label into its row.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    database::{Database, Driver},
    records::{self, bigint},
    row::Row,
    statement::Statement,
};
use crate::{
    error::{Error, ErrorKind},
    journal::Label,
    store::{cursor::unix_micros, label_from},
};

/// How many unlabelled conversations are read at once, which leaves most of a pool to others.
const READS_AT_ONCE: usize = 4;

const UNLABELLED: &str = "
    SELECT key, id, length FROM fellow_conversations WHERE needs_label AND key > $1
    ORDER BY key LIMIT 200";

/// The values of a label's columns.
pub(super) struct Columns<'a> {
    label: &'a Label,
    json: String,
    keys: Vec<String>,
    pairs: Vec<String>,
}

impl<'a> Columns<'a> {
    pub(super) fn of(label: &'a Label) -> Result<Self, Error> {
        let json = serde_json::to_string(label).map_err(|error| {
            Error::new(ErrorKind::Store, "cannot encode a label").with_source(error)
        })?;
        Ok(Self {
            label,
            json,
            keys: label.metadata().keys().cloned().collect(),
            pairs: label.metadata().iter().map(metadata_pair).collect(),
        })
    }

    /// Adds the label's nine values.
    pub(super) fn bind_to(&'a self, statement: Statement<'a>) -> Statement<'a> {
        let micros = |time| bigint(unix_micros(time));
        statement
            .bind(&self.json[..])
            .bind(self.label.is_waiting())
            .bind(self.label.is_unfinished())
            .bind(self.label.is_halted())
            .bind(self.label.has_doubts())
            .bind(self.label.due_at().map(micros))
            .bind(&self.keys[..])
            .bind(&self.pairs[..])
            .bind(self.label.updated_at().map(micros))
    }
}

/// A key and its value as one text, which no other key and value give.
pub(super) fn metadata_pair((key, value): (&String, &String)) -> String {
    format!("{}:{key}{value}", key.len())
}

/// Labels the conversations that were last appended to without a label, or under an earlier schema.
pub(super) async fn fill_in<D: Driver>(database: &Database<D>) -> Result<(), Error> {
    let mut last_key = 0;
    loop {
        let statement = || {
            Statement::new(UNLABELLED)
                .bind(last_key)
                .planned_each_time()
        };
        let decode = |row: &D::Row| Ok((row.integer(0)?, row.text(1)?, row.integer(2)?));
        let rows = database
            .read("find conversations", statement, decode)
            .await?;
        let Some((key, ..)) = rows.last() else {
            return Ok(());
        };
        last_key = *key;
        let work: Vec<_> = rows.into_iter().map(|row| relabel(database, row)).collect();
        let done = stream::iter(work).buffer_unordered(READS_AT_ONCE);
        done.try_collect::<()>().await?;
    }
}

async fn relabel<D: Driver>(
    database: &Database<D>,
    (key, id, length): (i64, String, i64),
) -> Result<(), Error> {
    let read = records::read(database, &id, 0).await;
    let length = read.as_ref().map_or(length, |all| bigint(all.len()));
    let label = label_from(&id, read)?;
    let columns = Columns::of(&label)?;
    let statement = || columns.bind_to(Statement::new(D::DIALECT.relabel).bind(key).bind(length));
    database.execute("label a conversation", statement).await
}
