//! Sends a statement's values apart from its text, or within it.

use base64::{Engine, prelude::BASE64_STANDARD};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqlStr, postgres::PgRow};

use crate::store::sql::{Statement, Value};

/// How statements reach the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    /// Each statement is prepared once for each connection.
    Prepared,
    /// Each statement is one message, with its values in the text. sqlx prepares even an unnamed
    /// statement in a round trip of its own, after which a pooler may change the server.
    Simple,
}

impl Protocol {
    /// A connection that was made with `statement-cache-capacity=0` keeps no prepared statement.
    pub(super) async fn of(connection: &mut PgConnection) -> sqlx::Result<Self> {
        connection.prepare(SqlStr::from_static("SELECT 1")).await?;
        if connection.cached_statements_size() == 0 {
            Ok(Self::Simple)
        } else {
            Ok(Self::Prepared)
        }
    }

    pub(super) async fn run(
        self,
        statement: Statement<'_>,
        connection: &mut PgConnection,
    ) -> sqlx::Result<Vec<PgRow>> {
        if self == Self::Simple {
            let sql = AssertSqlSafe(with_literals(&statement));
            return connection.fetch_all(sqlx::raw_sql(sql)).await;
        }
        let mut query = sqlx::query(AssertSqlSafe(statement.sql)).persistent(statement.keeps_plan);
        for value in statement.values {
            query = match value {
                Value::Flag(flag) => query.bind(flag),
                Value::Integer(integer) => query.bind(integer),
                Value::Integers(integers) => query.bind(integers),
                Value::Text(text) => query.bind(text.as_bytes()),
                Value::Texts(all) => query.bind(Vec::from_iter(all.iter().map(String::as_bytes))),
            };
        }
        query.fetch_all(connection).await
    }
}

fn with_literals(statement: &Statement<'_>) -> String {
    let mut pieces = statement.sql.split('$');
    let mut sql = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|next: char| next.is_ascii_digit());
        let number: Option<usize> = piece[..piece.len() - rest.len()].parse().ok();
        match number.and_then(|number| statement.values.get(number.checked_sub(1)?)) {
            Some(value) => sql.extend([&literal(value), rest]),
            None => sql.extend(["$", piece]),
        }
    }
    sql
}

/// Text is written in Base64, so nothing that a user wrote can end a literal.
fn literal(value: &Value<'_>) -> String {
    let bytes = |text: &str| format!("decode('{}', 'base64')", BASE64_STANDARD.encode(text));
    let array = |items: Vec<String>, of: &str| format!("ARRAY[{}]::{of}[]", items.join(","));
    match value {
        Value::Flag(flag) => flag.to_string(),
        Value::Integer(None) => "NULL::bigint".to_owned(),
        Value::Integer(Some(integer)) => format!("'{integer}'::bigint"),
        Value::Integers(all) => array(all.iter().map(i64::to_string).collect(), "bigint"),
        Value::Text(text) => bytes(text),
        Value::Texts(all) => array(all.iter().map(|text| bytes(text)).collect(), "bytea"),
    }
}
