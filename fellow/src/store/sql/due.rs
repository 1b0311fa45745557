//! Finds what is due, by the index on `due_from`, which has no part in what is not due yet.
//!
//! That column is the label's time, or 0 if there is an inbox or the label is out of date.

use super::{
    database::{Database, Driver},
    find::Found,
    labels::{self, metadata_pair},
    records::bigint,
    row::Row,
    statement::{Statement, Value},
};
use crate::{
    error::Error,
    store::{
        ConversationInfo, DueQuery,
        backlog::{DueIndex, Survey},
        cursor::unix_micros,
    },
};

const ACTION: &str = "find what is due";

impl<D: Driver> DueIndex for Database<D> {
    async fn survey(&self, query: &DueQuery, few: usize, many: usize) -> Result<Survey, Error> {
        let asked = Asked::new::<D>(query);
        let condition = &asked.condition;
        let columns = Found::columns::<D>();
        let oldest = format!(
            "SELECT {columns} FROM fellow_conversations WHERE {condition}
            ORDER BY due_from LIMIT $1"
        );
        let statement = || asked.statement(&oldest, bigint(few.saturating_add(1)));
        let mut rows = self.read(ACTION, statement, Found::decode).await?;
        if rows.iter().any(|row| row.needs_label) {
            labels::fill_in(self).await?;
            rows = self.read(ACTION, statement, Found::decode).await?;
        }
        if rows.len() <= few {
            return Ok(Survey::Few(describe(rows)));
        }

        let turn = D::DIALECT.turn;
        let in_turn = format!(
            "SELECT id FROM (
                SELECT id, due_from,
                    row_number() OVER (PARTITION BY {turn} ORDER BY due_from, id) AS turn
                FROM fellow_conversations WHERE {condition}
            ) AS ranked ORDER BY turn, due_from, id LIMIT $1"
        );
        let statement = || {
            asked
                .statement(&in_turn, bigint(many))
                .bind(query.turn_key())
                .planned_each_time()
        };
        let ids = self.read(ACTION, statement, |row| row.text(0)).await?;
        Ok(Survey::Many(ids))
    }

    async fn among(
        &self,
        query: &DueQuery,
        ids: &[String],
    ) -> Result<Vec<ConversationInfo>, Error> {
        let asked = Asked::new::<D>(query);
        let columns = Found::columns::<D>();
        let listed = D::DIALECT.listed;
        let sql = format!("SELECT {columns} FROM {listed} WHERE {}", asked.condition);
        let statement = || asked.statement(&sql, ids);
        Ok(describe(self.read(ACTION, statement, Found::decode).await?))
    }
}

/// A query, as a condition and its values `$2` and `$3`.
struct Asked {
    condition: String,
    now: i64,
    pairs: Vec<String>,
}

impl Asked {
    fn new<D: Driver>(query: &DueQuery) -> Self {
        let is_leased = D::DIALECT.is_leased;
        let has_all_pairs = D::DIALECT.has_all_pairs;
        Self {
            condition: format!(
                "due_from <= $2 AND NOT {is_leased} AND (needs_label OR {has_all_pairs})"
            ),
            now: bigint(unix_micros(query.now())),
            pairs: query.metadata().iter().map(metadata_pair).collect(),
        }
    }

    fn statement<'a>(&'a self, sql: &str, first: impl Into<Value<'a>>) -> Statement<'a> {
        Statement::new(sql.to_owned())
            .bind(first)
            .bind(self.now)
            .bind(&self.pairs[..])
    }
}

/// One damaged label does not keep the others from their turn.
fn describe(rows: Vec<Found>) -> Vec<ConversationInfo> {
    let mut found = Vec::new();
    for row in rows.into_iter().filter(|row| !row.needs_label) {
        match row.describe() {
            Ok(info) => found.push(info),
            Err(error) => tracing::warn!(%error, "a conversation that may be due is passed over"),
        }
    }
    found
}
