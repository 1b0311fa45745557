//! Reads a row of either database.

use sqlx::{ColumnIndex, Decode, Type, ValueRef};

/// Columns are counted from 0.
pub(in crate::store) trait Row {
    fn integer(&self, column: usize) -> sqlx::Result<i64>;
    fn flag(&self, column: usize) -> sqlx::Result<bool>;
    fn bytes(&self, column: usize) -> sqlx::Result<Vec<u8>>;
    fn is_null(&self, column: usize) -> sqlx::Result<bool>;

    fn text(&self, column: usize) -> sqlx::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(column)?).into_owned())
    }
}

impl<R: sqlx::Row> Row for R
where
    usize: ColumnIndex<R>,
    i64: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    bool: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    Vec<u8>: for<'r> Decode<'r, R::Database> + Type<R::Database>,
{
    fn integer(&self, column: usize) -> sqlx::Result<i64> {
        self.try_get(column)
    }

    fn flag(&self, column: usize) -> sqlx::Result<bool> {
        self.try_get(column)
    }

    fn bytes(&self, column: usize) -> sqlx::Result<Vec<u8>> {
        self.try_get(column)
    }

    fn is_null(&self, column: usize) -> sqlx::Result<bool> {
        Ok(self.try_get_raw(column)?.is_null())
    }
}
