//! Looks for new records in all watched conversations, with one statement.
//!
//! `LISTEN` would need a session of its own, which a pooler does not give, and `NOTIFY` makes all
//! commits of a server take turns.

use std::collections::HashMap;

use super::{
    database::Database,
    records::{bigint, decode},
    statement::Statement,
};
use crate::store::watchers::{Poller, Read, Watch, fail_all};

// A conversation that has changed gives one row at least. `OFFSET 0` keeps each look-up on its
// index, even in a plan that was made while the tables were small.
const CHANGES: &str = "
    SELECT number, position, record
    FROM unnest($1, $2, $3) WITH ORDINALITY AS watched (watched_id, first, known, number)
    LEFT JOIN LATERAL (
        SELECT key, length FROM fellow_conversations WHERE id = watched_id OFFSET 0
    ) AS found ON true
    LEFT JOIN LATERAL (
        SELECT position, record FROM fellow_records
        WHERE conversation = key AND position >= first OFFSET 0
    ) AS added ON true
    WHERE coalesce(length, 0) <> known";

pub(super) struct PostgresPoller(pub(super) Database);

impl Poller for PostgresPoller {
    async fn poll(&mut self, watches: &[Watch]) -> Vec<Option<Read>> {
        let ids: Vec<String> = watches.iter().map(|watch| watch.id.clone()).collect();
        let column = |number: fn(&Watch) -> u64| -> Vec<i64> {
            watches.iter().map(number).map(bigint).collect()
        };
        let statement = || {
            Statement::new(CHANGES)
                .bind(&ids[..])
                .bind(column(|watch| watch.from))
                .bind(column(|watch| watch.known))
        };
        let rows: Vec<(i64, Option<i64>, Option<Vec<u8>>)> =
            match self.0.fetch("watch conversations", statement).await {
                Ok(rows) => rows,
                Err(error) => return fail_all(watches, &error),
            };

        let mut changed: HashMap<i64, Vec<(i64, Vec<u8>)>> = HashMap::new();
        for (number, position, record) in rows {
            changed
                .entry(number)
                .or_default()
                .extend(position.zip(record));
        }
        let read = |(watch, number): (&Watch, i64)| {
            let mut rows = changed.remove(&number)?;
            rows.sort_unstable_by_key(|(position, _)| *position);
            Some(decode(&watch.id, watch.from, rows))
        };
        watches.iter().zip(1..).map(read).collect()
    }
}
