//! The statements that take, use and end a lease. Each is safe to repeat.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use super::term::Term;
use crate::{
    error::{Error, ErrorKind},
    journal::Label,
    store::{
        differ_in_more_than_time,
        postgres::{
            database::Database,
            labels::{Columns, set_label},
            random::random_number,
            records::{self, bigint, stored_id},
            statement::Statement,
        },
    },
    sync::lock,
};

/// PostgreSQL answers a message of 1 GiB by hanging up, which would look like an outage.
const MAX_APPEND_BYTES: usize = 512 << 20;

/// How long a lease that is over still tries to save its run's last results, and to let go.
const LAST_TRY: Duration = Duration::from_secs(5);

const ACQUIRE: &str = "
    INSERT INTO fellow_conversations AS old (id, holder, expires_at)
    VALUES ($1, $2, clock_timestamp() + $3 * interval '1 microsecond')
    ON CONFLICT (id) DO UPDATE SET
        epoch = CASE WHEN old.holder = $2 THEN old.epoch ELSE old.epoch + 1 END,
        holder = $2,
        expires_at = clock_timestamp() + $3 * interval '1 microsecond'
    WHERE old.holder IS NULL OR old.holder = $2 OR old.expires_at <= clock_timestamp()
    RETURNING key, epoch";

/// An append, with what else it sets in the conversation's row.
///
/// A lease that has expired may still append while nobody has taken over, which saves a result.
/// The commit waits for the disk even where the server is set not to: if a crash could undo
/// "call started", the call could run twice.
macro_rules! append {
    ($($also:expr),*) => {
        concat!(
            "WITH held AS (
                UPDATE fellow_conversations SET ",
            $($also, ", ",)*
            "       length = length + $7,
                    updated_at = now(),
                    expires_at = clock_timestamp() + $4 * interval '1 microsecond'
                WHERE key = $1 AND epoch = $2 AND holder = $3 AND length = $5
                RETURNING key
            ), added AS (
                INSERT INTO fellow_records (conversation, position, record)
                SELECT key, $5 + number - 1, record
                FROM held, unnest($6) WITH ORDINALITY AS batch (record, number)
            )
            SELECT CASE current_setting('synchronous_commit')
                WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
            END FROM held"
        )
    };
}

const APPEND_WITHOUT_LABEL: &str = append!();
/// Most appends are of this kind, which changes no indexed column.
const APPEND_WITH_SAME_LABEL: &str = append!("labelled_records = length + $7");
const APPEND_WITH_NEW_LABEL: &str = append!(
    "labelled_records = length + $7",
    set_label!(8, 9, 10, 11, 12, 13, 14, "now()")
);

const RENEW: &str = "
    UPDATE fellow_conversations SET expires_at = clock_timestamp() + $4 * interval '1 microsecond'
    WHERE key = $1 AND epoch = $2 AND holder = $3
    RETURNING length";

const RELEASE: &str = "
    UPDATE fellow_conversations SET holder = NULL, expires_at = NULL
    WHERE key = $1 AND epoch = $2 AND holder = $3
    RETURNING length";

const FORGET_EMPTY: &str =
    "DELETE FROM fellow_conversations WHERE key = $1 AND length = 0 AND holder IS NULL";

pub(super) struct Claim {
    database: Database,
    id: String,
    /// The conversation's row. One that is deleted and begun again gets another.
    key: i64,
    epoch: i64,
    /// Drawn at random, so that a repeated `ACQUIRE` knows the lease for its own.
    holder: i64,
    pub(super) term: Term,
    /// The label of this lease's last append, if that had one and succeeded.
    label: Mutex<Option<Label>>,
}

impl Claim {
    pub(super) async fn acquire(
        database: Database,
        id: String,
        lease_time: Duration,
    ) -> Result<Self, Error> {
        let holder = random_number()?.cast_signed();
        let stored_id = stored_id(&id)?;
        let mut sent = Instant::now();
        let statement = || {
            sent = Instant::now();
            let micros = bigint(lease_time.as_micros());
            Statement::new(ACQUIRE)
                .bind(stored_id)
                .bind(holder)
                .bind(micros)
        };
        let [(key, epoch)] = database.fetch("acquire a lease", statement).await?[..] else {
            return Err(busy(&id));
        };
        Ok(Self {
            database,
            id,
            key,
            epoch,
            holder,
            term: Term::new(sent, lease_time),
            label: Mutex::default(),
        })
    }

    pub(super) async fn append(
        &self,
        position: u64,
        records: &[String],
        label: Option<&Label>,
    ) -> Result<(), Error> {
        if records.iter().map(String::len).sum::<usize>() > MAX_APPEND_BYTES {
            let message = format!("one append holds at most {} MiB", MAX_APPEND_BYTES >> 20);
            return Err(Error::new(ErrorKind::Store, message));
        }
        let before = lock(&self.label).take();
        let has_no_records = position == 0 && records.is_empty();
        if has_no_records {
            // Without a label, it is not found.
            return self
                .send(APPEND_WITHOUT_LABEL, position, records, None)
                .await;
        }
        match (label, before) {
            (None, _) => {
                self.send(APPEND_WITHOUT_LABEL, position, records, None)
                    .await?
            }
            (Some(label), Some(before)) if !differ_in_more_than_time(&before, label) => {
                self.send(APPEND_WITH_SAME_LABEL, position, records, None)
                    .await?;
            }
            (Some(label), _) => {
                let columns = Columns::of(label)?;
                self.send(APPEND_WITH_NEW_LABEL, position, records, Some(&columns))
                    .await?;
            }
        }
        *lock(&self.label) = label.cloned();
        Ok(())
    }

    async fn send(
        &self,
        sql: &'static str,
        position: u64,
        records: &[String],
        columns: Option<&Columns<'_>>,
    ) -> Result<(), Error> {
        let mut sent = Instant::now();
        let mut attempts = 0;
        let statement = || {
            sent = Instant::now();
            attempts += 1;
            let statement = self.renewing(sql).bind(bigint(position));
            let statement = statement.bind(records).bind(bigint(records.len()));
            match columns {
                Some(columns) => columns.bind_to(statement),
                None => statement,
            }
        };
        let database = self.database();
        let held: Vec<()> = database
            .fetch("append to a conversation", statement)
            .await?;
        if !held.is_empty() {
            self.term.extend(sent);
            return Ok(());
        }

        let id = &self.id;
        let Some(length) = self.extend(&self.database()).await? else {
            let message = format!("the lease on conversation {id:?} has been taken over");
            return Err(Error::new(ErrorKind::Busy, message));
        };
        // An earlier attempt may have been committed, with only its answer lost.
        if attempts > 1 && records::read(&self.database, id, position).await? == records {
            return Ok(());
        }
        let message = format!("conversation {id:?} has {length} records, not {position}");
        Err(Error::new(ErrorKind::Store, message))
    }

    /// It gives up early enough to leave time for another try, on another connection.
    pub(super) async fn renew(&self) -> Result<(), Error> {
        let database = self.database.within(self.term.length / 3);
        self.extend(&database).await.map(drop)
    }

    /// The conversation's length, or `None` if the lease has been taken over.
    async fn extend(&self, database: &Database) -> Result<Option<i64>, Error> {
        let mut sent = Instant::now();
        let statement = || {
            sent = Instant::now();
            self.renewing(RENEW)
        };
        let [(length,)] = database.fetch("renew a lease", statement).await?[..] else {
            self.term.revoke();
            return Ok(None);
        };
        self.term.extend(sent);
        Ok(Some(length))
    }

    pub(super) async fn release(&self) -> Result<(), Error> {
        const ACTION: &str = "release a lease";
        let database = self.database();
        if let [(0_i64,)] = database.fetch(ACTION, || self.fenced(RELEASE)).await?[..] {
            let statement = || Statement::new(FORGET_EMPTY).bind(self.key);
            database.fetch::<()>(ACTION, statement).await?;
        }
        Ok(())
    }

    /// A statement whose first three values name this lease.
    fn fenced<'a>(&self, sql: &'static str) -> Statement<'a> {
        Statement::new(sql)
            .bind(self.key)
            .bind(self.epoch)
            .bind(self.holder)
    }

    /// A fenced statement whose fourth value is the lease's length in microseconds.
    fn renewing<'a>(&self, sql: &'static str) -> Statement<'a> {
        self.fenced(sql).bind(bigint(self.term.length.as_micros()))
    }

    fn database(&self) -> Database {
        if self.term.is_over() {
            self.database.within(LAST_TRY)
        } else {
            self.database.clone()
        }
    }
}

pub(in crate::store::postgres) fn busy(id: &str) -> Error {
    let message = format!("conversation {id:?} is busy with another run");
    Error::new(ErrorKind::Busy, message)
}
