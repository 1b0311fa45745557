//! Runs statements, and runs them again while the database is away or busy.

use std::{io, time::Duration};

use async_trait::async_trait;
use sqlx::pool::PoolConnection;

use super::{dialect::Dialect, row::Row, statement::Statement};
use crate::error::Error;

/// How one kind of database is reached.
#[async_trait]
pub(in crate::store) trait Driver: Clone + Send + Sync + 'static {
    const DIALECT: Dialect;
    /// The pauses between attempts double from the first to the longest.
    const FIRST_PAUSE: Duration;
    const LONGEST_PAUSE: Duration;

    type Row: Row + Send;

    /// Runs a statement once. It calls `statement` when it has a connection to send it on.
    async fn attempt<'a>(
        &self,
        access: Access,
        statement: &mut (dyn FnMut() -> Statement<'a> + Send),
    ) -> sqlx::Result<Vec<Self::Row>>;

    /// Whether another attempt may succeed.
    fn is_passing(error: &sqlx::Error) -> bool;

    fn failure(action: &str, error: sqlx::Error) -> Error;

    /// Called after an attempt that may pass, or that got no answer.
    fn fail_over(&self) {}
}

#[derive(Clone, Copy)]
pub(in crate::store) enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub(in crate::store) struct Database<D> {
    driver: D,
    timeout: Duration,
}

impl<D: Driver> Database<D> {
    pub(in crate::store) fn new(driver: D, timeout: Duration) -> Self {
        Self { driver, timeout }
    }

    /// The same database, with a timeout of at most `limit`.
    pub(super) fn within(&self, limit: Duration) -> Self {
        Self::new(self.driver.clone(), self.timeout.min(limit))
    }

    /// The rows of a statement that changes nothing.
    pub(in crate::store) async fn read<'a, T>(
        &self,
        action: &str,
        statement: impl FnMut() -> Statement<'a> + Send,
        decode: fn(&D::Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>, Error> {
        self.fetch(Access::Read, action, statement, decode).await
    }

    /// The rows of a statement that writes. It must be safe to repeat, since it may have been committed
    /// by an attempt whose answer was lost. `statement` is called once for each attempt that is sent.
    pub(in crate::store) async fn write<'a, T>(
        &self,
        action: &str,
        statement: impl FnMut() -> Statement<'a> + Send,
        decode: fn(&D::Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>, Error> {
        self.fetch(Access::Write, action, statement, decode).await
    }

    /// Like [`write`](Self::write), for a statement whose rows do not matter.
    pub(in crate::store) async fn execute<'a>(
        &self,
        action: &str,
        statement: impl FnMut() -> Statement<'a> + Send,
    ) -> Result<(), Error> {
        self.write(action, statement, |_| Ok(())).await.map(drop)
    }

    async fn fetch<'a, T>(
        &self,
        access: Access,
        action: &str,
        mut statement: impl FnMut() -> Statement<'a> + Send,
        decode: fn(&D::Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>, Error> {
        let mut last_failure = None;
        let attempts = async {
            let mut pause = D::FIRST_PAUSE;
            loop {
                match self.driver.attempt(access, &mut statement).await {
                    Err(error) if D::is_passing(&error) => {
                        tracing::debug!(action, %error, "retrying in the database");
                        last_failure = Some(error);
                        self.driver.fail_over();
                    }
                    done => return done,
                }
                tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                pause = (pause * 2).min(D::LONGEST_PAUSE);
            }
        };
        match tokio::time::timeout(self.timeout, attempts).await {
            Ok(rows) => rows
                .and_then(|rows| rows.iter().map(decode).collect())
                .map_err(|error| D::failure(action, error)),
            Err(elapsed) => {
                self.driver.fail_over();
                let cause = last_failure.unwrap_or_else(|| io::Error::from(elapsed).into());
                let action = format!("{action} within {:?}", self.timeout);
                Err(D::failure(&action, cause))
            }
        }
    }
}

/// Closes a connection whose statement failed or was given up on. Left to itself the pool would wait
/// for that answer, so that a silent server kept the slot for ever, or hand on an open transaction.
pub(in crate::store) struct InUse<DB: sqlx::Database> {
    pub(in crate::store) connection: PoolConnection<DB>,
    pub(in crate::store) is_sound: bool,
}

impl<DB: sqlx::Database> InUse<DB> {
    pub(in crate::store) fn new(connection: PoolConnection<DB>) -> Self {
        Self {
            connection,
            is_sound: false,
        }
    }
}

impl<DB: sqlx::Database> Drop for InUse<DB> {
    fn drop(&mut self) {
        if !self.is_sound {
            self.connection.close_on_drop();
        }
    }
}
