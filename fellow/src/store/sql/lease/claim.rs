//! The statements that take, use and end a lease. Each is safe to repeat.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use super::term::Term;
use crate::{
    error::{Error, ErrorKind},
    journal::Label,
    store::{
        Fence, differ_in_more_than_time,
        sql::{
            database::{Database, Driver},
            labels::Columns,
            random::random_number,
            records::{self, bigint, checked_id},
            row::Row,
            statement::Statement,
        },
    },
    sync::lock,
};

/// PostgreSQL answers a message of 1 GiB by hanging up, which would look like an outage. SQLite takes
/// no value of that size either.
const MAX_APPEND_BYTES: usize = 512 << 20;

/// How long a lease that is over still tries to save its run's last results, and to let go.
const LAST_TRY: Duration = Duration::from_secs(5);

const RELEASE: &str = "
    UPDATE fellow_conversations SET holder = NULL, expires_at = NULL
    WHERE key = $1 AND epoch = $2 AND holder = $3
    RETURNING length";

const FORGET_EMPTY: &str = "
    DELETE FROM fellow_conversations WHERE key = $1 AND length = 0 AND holder IS NULL AND NOT has_inbox";

pub(super) struct Claim<D> {
    pub(super) database: Database<D>,
    pub(super) id: String,
    /// The conversation's row. One that is deleted and begun again gets another.
    key: i64,
    epoch: i64,
    /// Drawn at random, so that a repeated attempt to acquire knows the lease for its own.
    holder: i64,
    pub(super) term: Term,
    pub(super) had_inbox: bool,
    /// The label of this lease's last append, if that had one and succeeded.
    label: Mutex<Option<Label>>,
}

impl<D: Driver> Claim<D> {
    pub(super) async fn acquire(
        database: Database<D>,
        id: String,
        lease_time: Duration,
    ) -> Result<Self, Error> {
        let holder = random_number()?.cast_signed();
        checked_id(&id)?;
        let mut sent = Instant::now();
        let statement = || {
            sent = Instant::now();
            let micros = bigint(lease_time.as_micros());
            Statement::new(D::DIALECT.acquire)
                .bind(&id[..])
                .bind(holder)
                .bind(micros)
        };
        let decode = |row: &D::Row| Ok((row.integer(0)?, row.integer(1)?, row.flag(2)?));
        let granted = database.write("acquire a lease", statement, decode).await?;
        let [(key, epoch, had_inbox)] = granted[..] else {
            return Err(busy(&id));
        };
        Ok(Self {
            database,
            id,
            key,
            epoch,
            holder,
            term: Term::new(sent, lease_time),
            had_inbox,
            label: Mutex::default(),
        })
    }

    /// False if the fence has refused the records.
    pub(super) async fn append(
        &self,
        position: u64,
        records: &[String],
        label: Option<&Label>,
        fence: Fence,
    ) -> Result<bool, Error> {
        if records.iter().map(String::len).sum::<usize>() > MAX_APPEND_BYTES {
            let message = format!("one append holds at most {} MiB", MAX_APPEND_BYTES >> 20);
            return Err(Error::new(ErrorKind::Store, message));
        }
        let before = lock(&self.label).take();
        let has_no_records = position == 0 && records.is_empty();
        // Without a label, it is not found.
        let label = label.filter(|_| !has_no_records);
        let mut columns = None;
        let sql = match (label, &before) {
            (None, _) => D::DIALECT.append_without_label,
            (Some(label), Some(before)) if !differ_in_more_than_time(before, label) => {
                D::DIALECT.append_with_same_label
            }
            (Some(label), _) => {
                columns = Some(Columns::of(label)?);
                D::DIALECT.append_with_new_label
            }
        };
        let is_added = self
            .send(sql, position, records, fence, columns.as_ref())
            .await?;
        *lock(&self.label) = if is_added { label.cloned() } else { before };
        Ok(is_added)
    }

    async fn send(
        &self,
        sql: &'static str,
        position: u64,
        records: &[String],
        fence: Fence,
        columns: Option<&Columns<'_>>,
    ) -> Result<bool, Error> {
        let is_fenced = fence == Fence::Cancellation;
        let mut sent = Instant::now();
        let mut attempts = 0;
        let statement = || {
            sent = Instant::now();
            attempts += 1;
            let statement = self.renewing(sql).bind(bigint(position));
            let statement = statement.bind(records).bind(bigint(records.len()));
            let statement = statement.bind(is_fenced);
            match columns {
                Some(columns) => columns.bind_to(statement),
                None => statement,
            }
        };
        let database = self.database();
        let held = database
            .write("append to a conversation", statement, |_| Ok(()))
            .await?;
        if !held.is_empty() {
            self.term.extend(sent);
            return Ok(true);
        }

        let id = &self.id;
        // An earlier attempt may have been committed, with only its answer lost.
        let has_landed = attempts > 1
            && records::read(&database, id, position)
                .await?
                .starts_with(records);
        let Some(length) = self.extend(&self.database()).await? else {
            // A sender must not send its message again. An effect must not start without the lease.
            if has_landed && !is_fenced {
                return Ok(true);
            }
            let message = format!("the lease on conversation {id:?} has been taken over");
            return Err(Error::new(ErrorKind::Busy, message));
        };
        if is_fenced && length == bigint(position) {
            return Ok(false);
        }
        if has_landed && length == bigint(position).saturating_add(bigint(records.len())) {
            return Ok(true);
        }
        let message = format!("conversation {id:?} has {length} records, not {position}");
        Err(Error::new(ErrorKind::Store, message))
    }

    pub(super) async fn remove_from_inbox(&self, ids: &[String]) -> Result<(), Error> {
        let statement = || {
            Statement::new(D::DIALECT.remove_from_inbox)
                .bind(self.key)
                .bind(ids)
        };
        self.database()
            .execute("remove items from an inbox", statement)
            .await
    }

    /// It gives up early enough to leave time for another try, on another connection.
    pub(super) async fn renew(&self) -> Result<(), Error> {
        let database = self.database.within(self.term.length / 3);
        self.extend(&database).await.map(drop)
    }

    /// The conversation's length, or `None` if the lease has been taken over.
    async fn extend(&self, database: &Database<D>) -> Result<Option<i64>, Error> {
        let mut sent = Instant::now();
        let statement = || {
            sent = Instant::now();
            self.renewing(D::DIALECT.renew)
        };
        let renewed = database.write("renew a lease", statement, |row| row.integer(0));
        let [length] = renewed.await?[..] else {
            self.term.revoke();
            return Ok(None);
        };
        self.term.extend(sent);
        Ok(Some(length))
    }

    pub(super) async fn release(&self) -> Result<(), Error> {
        const ACTION: &str = "release a lease";
        let database = self.database();
        let length = database.write(ACTION, || self.naming(RELEASE), |row| row.integer(0));
        if let [0] = length.await?[..] {
            let statement = || Statement::new(FORGET_EMPTY).bind(self.key);
            database.execute(ACTION, statement).await?;
        }
        Ok(())
    }

    /// A statement whose first three values name this lease.
    fn naming<'a>(&self, sql: &'static str) -> Statement<'a> {
        Statement::new(sql)
            .bind(self.key)
            .bind(self.epoch)
            .bind(self.holder)
    }

    /// The same, and its fourth value is the lease's length in microseconds.
    fn renewing<'a>(&self, sql: &'static str) -> Statement<'a> {
        self.naming(sql).bind(bigint(self.term.length.as_micros()))
    }

    fn database(&self) -> Database<D> {
        if self.term.is_over() {
            self.database.within(LAST_TRY)
        } else {
            self.database.clone()
        }
    }
}

pub(in crate::store::sql) fn busy(id: &str) -> Error {
    let message = format!("conversation {id:?} is busy with another run");
    Error::new(ErrorKind::Busy, message)
}
