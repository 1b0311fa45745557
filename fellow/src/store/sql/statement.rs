//! A statement with its values.

use std::borrow::Cow;

pub(in crate::store) enum Value<'a> {
    Flag(bool),
    Integer(Option<i64>),
    Integers(Vec<i64>),
    Text(&'a str),
    Texts(&'a [String]),
}

pub(in crate::store) struct Statement<'a> {
    /// Fellow's own text, in which `$1` stands for the first value.
    pub(in crate::store) sql: Cow<'static, str>,
    pub(in crate::store) values: Vec<Value<'a>>,
    pub(in crate::store) keeps_plan: bool,
}

impl<'a> Statement<'a> {
    pub(in crate::store) fn new(sql: impl Into<Cow<'static, str>>) -> Self {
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

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [String]> for Value<'a> {
    fn from(texts: &'a [String]) -> Self {
        Self::Texts(texts)
    }
}
