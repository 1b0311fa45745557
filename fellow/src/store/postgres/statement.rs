//! A statement with its values, which can be sent apart from the text or within it.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use sqlx::{AssertSqlSafe, Executor, PgConnection, postgres::PgRow};

/// How statements reach the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    /// Each statement is prepared once for each connection.
    Prepared,
    /// Each statement is one message, with its values in the text. sqlx prepares even an unnamed
    /// statement in a round trip of its own, after which a pooler may change the server.
    Simple,
}

/// No variant holds text, so nothing that a user wrote can end a literal.
pub(super) enum Value<'a> {
    Flag(bool),
    Integer(Option<i64>),
    Integers(Vec<i64>),
    Bytes(&'a [u8]),
    ByteStrings(Vec<&'a [u8]>),
}

pub(super) struct Statement<'a> {
    /// Fellow's own text, in which `$1` stands for the first value.
    sql: Cow<'static, str>,
    values: Vec<Value<'a>>,
    keeps_plan: bool,
}

impl<'a> Statement<'a> {
    pub(super) fn new(sql: impl Into<Cow<'static, str>>) -> Self {
        Self {
            sql: sql.into(),
            values: Vec::new(),
            keeps_plan: true,
        }
    }

    pub(super) fn bind(mut self, value: impl Into<Value<'a>>) -> Self {
        self.values.push(value.into());
        self
    }

    /// For a statement whose best plan depends on its values.
    pub(super) fn planned_each_time(mut self) -> Self {
        self.keeps_plan = false;
        self
    }

    pub(super) async fn run(
        self,
        connection: &mut PgConnection,
        protocol: Protocol,
    ) -> Result<Vec<PgRow>, sqlx::Error> {
        if protocol == Protocol::Simple {
            let sql = AssertSqlSafe(self.with_literals());
            return connection.fetch_all(sqlx::raw_sql(sql)).await;
        }
        let mut query = sqlx::query(AssertSqlSafe(self.sql)).persistent(self.keeps_plan);
        for value in self.values {
            query = match value {
                Value::Flag(flag) => query.bind(flag),
                Value::Integer(integer) => query.bind(integer),
                Value::Integers(integers) => query.bind(integers),
                Value::Bytes(bytes) => query.bind(bytes),
                Value::ByteStrings(strings) => query.bind(strings),
            };
        }
        query.fetch_all(connection).await
    }

    fn with_literals(&self) -> String {
        let mut pieces = self.sql.split('$');
        let mut sql = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|next: char| next.is_ascii_digit());
            let number: Option<usize> = piece[..piece.len() - rest.len()].parse().ok();
            match number.and_then(|number| self.values.get(number.checked_sub(1)?)) {
                Some(value) => sql.extend([&value.literal(), rest]),
                None => sql.extend(["$", piece]),
            }
        }
        sql
    }
}

impl Value<'_> {
    fn literal(&self) -> String {
        let bytes =
            |bytes: &&[u8]| format!("decode('{}', 'base64')", BASE64_STANDARD.encode(bytes));
        let array = |items: Vec<String>, of: &str| format!("ARRAY[{}]::{of}[]", items.join(","));
        match self {
            Self::Flag(flag) => flag.to_string(),
            Self::Integer(None) => "NULL::bigint".to_owned(),
            Self::Integer(Some(integer)) => format!("'{integer}'::bigint"),
            Self::Integers(all) => array(all.iter().map(i64::to_string).collect(), "bigint"),
            Self::Bytes(one) => bytes(one),
            Self::ByteStrings(all) => array(all.iter().map(bytes).collect(), "bytea"),
        }
    }
}

impl From<bool> for Value<'_> {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<i64> for Value<'_> {
    fn from(integer: i64) -> Self {
        Self::Integer(Some(integer))
    }
}

impl From<Option<i64>> for Value<'_> {
    fn from(integer: Option<i64>) -> Self {
        Self::Integer(integer)
    }
}

impl From<Vec<i64>> for Value<'_> {
    fn from(integers: Vec<i64>) -> Self {
        Self::Integers(integers)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a> From<&'a [String]> for Value<'a> {
    fn from(strings: &'a [String]) -> Self {
        Self::ByteStrings(strings.iter().map(String::as_bytes).collect())
    }
}
