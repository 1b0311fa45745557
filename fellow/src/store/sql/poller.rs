//! Looks for new records in all watched conversations, with one statement.

use std::collections::HashMap;

use super::{
    database::{Database, Driver},
    records::{bigint, decode},
    row::Row,
    statement::Statement,
};
use crate::store::watchers::{Poller, Read, Watch, fail_all};

pub(super) struct SqlPoller<D>(pub(super) Database<D>);

impl<D: Driver> Poller for SqlPoller<D> {
    async fn poll(&mut self, watches: &[Watch]) -> Vec<Option<Read>> {
        let ids: Vec<String> = watches.iter().map(|watch| watch.id.clone()).collect();
        let column = |number: fn(&Watch) -> u64| -> Vec<i64> {
            watches.iter().map(number).map(bigint).collect()
        };
        let statement = || {
            Statement::new(D::DIALECT.changes)
                .bind(&ids[..])
                .bind(column(|watch| watch.from))
                .bind(column(|watch| watch.known))
        };
        let numbered = |row: &D::Row| {
            let mut record = None;
            if !row.is_null(1)? {
                record = Some((row.integer(1)?, row.bytes(2)?));
            }
            Ok((row.integer(0)?, record))
        };
        let rows = match self
            .0
            .read("watch conversations", statement, numbered)
            .await
        {
            Ok(rows) => rows,
            Err(error) => return fail_all(watches, &error),
        };

        let mut changed: HashMap<i64, Vec<(i64, Vec<u8>)>> = HashMap::new();
        for (number, record) in rows {
            changed.entry(number).or_default().extend(record);
        }
        let read = |(watch, number): (&Watch, i64)| {
            let mut rows = changed.remove(&number)?;
            rows.sort_unstable_by_key(|(position, _)| *position);
            Some(decode(&watch.id, watch.from, rows))
        };
        watches.iter().zip(1..).map(read).collect()
    }
}
