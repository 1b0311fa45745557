//! Posts to inboxes, and reads them.

use std::time::Duration;

use super::{
    database::{Database, Driver},
    records::checked_id,
    row::Row,
    statement::Statement,
};
use crate::{
    error::Error,
    store::{InboxItem, wakes::Inboxes},
};

/// All holders wait for one look, so a connection that has gone silent is given up early.
const LOOK_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn post<D: Driver>(
    database: &Database<D>,
    id: &str,
    item: &InboxItem,
) -> Result<(), Error> {
    let id = checked_id(id)?;
    let statement = || {
        Statement::new(D::DIALECT.post)
            .bind(id)
            .bind(item.id())
            .bind(item.text())
            .bind(item.is_cancellation())
    };
    database.execute("post to an inbox", statement).await
}

pub(super) async fn read<D: Driver>(
    database: &Database<D>,
    id: &str,
) -> Result<Vec<InboxItem>, Error> {
    let id = checked_id(id)?;
    let statement = || Statement::new(D::DIALECT.inbox).bind(id);
    let decode = |row: &D::Row| Ok(InboxItem::new(row.text(0)?, row.text(1)?, row.flag(2)?));
    database.read("read an inbox", statement, decode).await
}

impl<D: Driver> Inboxes for Database<D> {
    async fn filled(&self, ids: Vec<String>) -> Result<Vec<String>, Error> {
        let sql = format!("SELECT id FROM {} WHERE has_inbox", D::DIALECT.listed);
        let statement = || Statement::new(sql.clone()).bind(&ids[..]);
        let database = self.within(LOOK_TIMEOUT);
        let filled = database.read("look at inboxes", statement, |row| row.text(0));
        filled.await
    }
}
