//! Finds a page of conversations by their labels.

use std::time::{Duration, SystemTime};

use super::{
    database::{Database, Driver},
    labels::metadata_pair,
    records::bigint,
    row::Row,
    statement::Statement,
};
use crate::{
    error::{Error, ErrorKind},
    journal::{Label, Time},
    store::{
        ConversationInfo, ConversationPage, ConversationQuery, ConversationStatus,
        cursor::unix_micros,
    },
};

const HAS_NO_WORK: &str = "NOT unfinished AND NOT coalesce(due_from <= $5, false)";

pub(super) async fn find<D: Driver>(
    database: &Database<D>,
    query: &ConversationQuery,
) -> Result<ConversationPage, Error> {
    let pairs: Vec<String> = query.get_metadata().iter().map(metadata_pair).collect();
    let after = query.get_after();
    let statement = || {
        Statement::new(page_sql::<D>(query))
            .bind(bigint(query.get_limit() + 1))
            .bind(after.map(|cursor| bigint(unix_micros(cursor.updated_at()))))
            .bind(after.map_or("", |cursor| cursor.id()))
            .bind(&pairs[..])
            .bind(bigint(unix_micros(Time::now().into())))
            .planned_each_time()
    };
    let rows = database.read("find conversations", statement, Found::decode);
    let found = rows.await?.into_iter().map(Found::describe);
    Ok(ConversationPage::new(
        query,
        found.collect::<Result<_, _>>()?,
    ))
}

/// Only the conditions that are asked for are in the text, so that an index fits them.
fn page_sql<D: Driver>(query: &ConversationQuery) -> String {
    let dialect = D::DIALECT;
    let mut conditions = vec!["changed_at IS NOT NULL".to_owned()];
    conditions.extend((0..query.get_metadata().len()).map(dialect.has_pair));
    let conditions = conditions.join(" AND ");
    let columns = Found::columns::<D>();
    let page = |status: &str, time: &str, cursor_time: &str| {
        let after = query
            .get_after()
            .map(|_| format!("AND ({time}, id) < ({cursor_time}, $3)"));
        let after = after.unwrap_or_default();
        format!(
            "SELECT {columns} FROM fellow_conversations WHERE {conditions} AND {status} {after}
            ORDER BY {time} DESC, id DESC LIMIT $1"
        )
    };
    let newest = |status: &str| page(status, "changed_at", dialect.cursor_time);
    // The few that an inbox or a deadline has made due are found by that, and then sorted.
    let with_work = |lease: &str| {
        let unfinished = newest(&format!("unfinished AND {lease}"));
        let woken = format!("due_from <= $5 AND NOT unfinished AND {lease}");
        let woken = page(&woken, dialect.changed_micros, "$2");
        format!("SELECT * FROM ({unfinished}) AS one UNION ALL SELECT * FROM ({woken}) AS other")
    };
    match query.get_status() {
        None => newest("true"),
        Some(ConversationStatus::Idle) => {
            newest(&format!("NOT (waiting OR halted) AND {HAS_NO_WORK}"))
        }
        Some(ConversationStatus::Halted) => newest(&format!("halted AND {HAS_NO_WORK}")),
        Some(ConversationStatus::Waiting) => newest("waiting"),
        Some(ConversationStatus::Running) => with_work(dialect.is_leased),
        Some(ConversationStatus::Interrupted) => with_work(&format!("NOT {}", dialect.is_leased)),
    }
}

/// What a conversation's row says of it.
pub(super) struct Found {
    id: String,
    /// The label as JSON, and the time of its change. One that has only an inbox has none.
    label: Option<(Vec<u8>, i64)>,
    is_leased: bool,
    has_inbox: bool,
    pub(super) needs_label: bool,
}

impl Found {
    pub(super) fn columns<D: Driver>() -> String {
        let changed_micros = D::DIALECT.changed_micros;
        let is_leased = D::DIALECT.is_leased;
        format!("id, label, {changed_micros}, {is_leased}, has_inbox, needs_label")
    }

    pub(super) fn decode(row: &impl Row) -> sqlx::Result<Self> {
        let mut label = None;
        if !row.is_null(1)? {
            label = Some((row.bytes(1)?, row.integer(2)?));
        }
        Ok(Self {
            id: row.text(0)?,
            label,
            is_leased: row.flag(3)?,
            has_inbox: row.flag(4)?,
            needs_label: row.flag(5)?,
        })
    }

    pub(super) fn describe(self) -> Result<ConversationInfo, Error> {
        let id = self.id;
        let info = match self.label {
            None => ConversationInfo::new(id, Label::default()),
            Some((json, micros)) => {
                let label = serde_json::from_slice(&json).map_err(|error| {
                    let message = format!("the label of conversation {id:?} is damaged");
                    Error::new(ErrorKind::Unreadable, message).with_source(error)
                })?;
                let since_epoch = Duration::from_micros(micros.try_into().unwrap_or_default());
                ConversationInfo::new(id, label)
                    .with_updated_at(SystemTime::UNIX_EPOCH + since_epoch)
            }
        };
        Ok(info.with_leased(self.is_leased).with_inbox(self.has_inbox))
    }
}
