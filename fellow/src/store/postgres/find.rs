//! Finds a page of conversations by their labels.

use std::time::{Duration, SystemTime};

use super::{
    database::Database,
    labels::{self, metadata_pair},
    records::bigint,
    statement::Statement,
};
use crate::{
    error::{Error, ErrorKind},
    store::{
        ConversationInfo, ConversationPage, ConversationQuery, ConversationStatus, unix_micros,
    },
};

const LEASED: &str = "coalesce(expires_at > now(), false)";

pub(super) async fn find(
    database: &Database,
    query: &ConversationQuery,
) -> Result<ConversationPage, Error> {
    labels::fill_in(database).await?;
    let pairs: Vec<String> = query.get_metadata().iter().map(metadata_pair).collect();
    let statement = || page_statement(query, &pairs);
    let rows = database.fetch("find conversations", statement).await?;
    let found = rows.into_iter().map(describe).collect::<Result<_, _>>()?;
    Ok(ConversationPage::new(query, found))
}

/// Only the conditions that are asked for are in the text, so that an index fits them.
fn page_statement<'a>(query: &'a ConversationQuery, pairs: &'a [String]) -> Statement<'a> {
    let mut conditions = vec!["changed_at IS NOT NULL".to_owned()];
    conditions.extend(query.get_status().map(|status| match status {
        ConversationStatus::Idle => "NOT (waiting OR unfinished OR halted)".to_owned(),
        ConversationStatus::Halted => "halted AND NOT unfinished".to_owned(),
        ConversationStatus::Waiting => "waiting".to_owned(),
        ConversationStatus::Running => format!("unfinished AND {LEASED}"),
        ConversationStatus::Interrupted => format!("unfinished AND NOT {LEASED}"),
    }));
    let after = query.get_after();
    if after.is_some() {
        let time = "timestamptz 'epoch' + $2 * interval '1 microsecond'";
        conditions.push(format!("(changed_at, id) < ({time}, $3)"));
    }
    for number in 1..=pairs.len() {
        conditions.push(format!("metadata_hashes @> ARRAY[sha256(($4)[{number}])]"));
    }
    let conditions = conditions.join(" AND ");
    let sql = format!(
        "SELECT id, label, (extract(epoch FROM changed_at) * 1000000)::bigint, {LEASED}
        FROM fellow_conversations WHERE {conditions}
        ORDER BY changed_at DESC, id DESC LIMIT $1"
    );
    Statement::new(sql)
        .bind(bigint(query.get_limit() + 1))
        .bind(after.map(|cursor| bigint(unix_micros(cursor.updated_at()))))
        .bind(after.map_or("", |cursor| cursor.id()).as_bytes())
        .bind(pairs)
        .planned_each_time()
}

fn describe(row: (Vec<u8>, Vec<u8>, i64, bool)) -> Result<ConversationInfo, Error> {
    let (id, label, micros, leased) = row;
    let id = String::from_utf8_lossy(&id);
    let label = serde_json::from_slice(&label).map_err(|error| {
        let message = format!("the label of conversation {id:?} is damaged");
        Error::new(ErrorKind::Unreadable, message).with_source(error)
    })?;
    let since_epoch = Duration::from_micros(micros.try_into().unwrap_or_default());
    Ok(ConversationInfo::new(id, label)
        .with_leased(leased)
        .with_updated_at(SystemTime::UNIX_EPOCH + since_epoch))
}
