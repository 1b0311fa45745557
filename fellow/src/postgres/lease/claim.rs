//! The statements that take, use and end a lease. Each is safe to repeat.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use tokio::time::Instant;

use super::term::Term;
use crate::{
    conversation::Store,
    error::{Error, ErrorKind},
    postgres::{
        PostgresStore, busy,
        database::{Database, FromPgRow, Query},
        stored_id, stored_position,
    },
};

/// PostgreSQL answers a message of 1 GiB by hanging up, which would look like an outage.
const MAX_APPEND_BYTES: usize = 512 << 20;

/// How long a lease that is over still tries to save its run's last results, and to let go.
const LAST_TRY: Duration = Duration::from_secs(5);

const ACQUIRE: &str = "
    INSERT INTO fellow_conversations AS old (id, holder, expires_at)
    VALUES ($1, $2, clock_timestamp() + make_interval(secs => $3))
    ON CONFLICT (id) DO UPDATE SET
        epoch = CASE WHEN old.holder = $2 THEN old.epoch ELSE old.epoch + 1 END,
        holder = $2,
        expires_at = clock_timestamp() + make_interval(secs => $3)
    WHERE old.holder IS NULL OR old.holder = $2 OR old.expires_at <= clock_timestamp()
    RETURNING key, epoch";

// A lease that has expired may still append while nobody has taken over, which saves a result.
// The commit waits for the disk even where the server is set not to: if a crash could undo
// "call started", the call could run twice.
const APPEND: &str = "
    WITH held AS (
        UPDATE fellow_conversations SET
            length = length + cardinality($6),
            updated_at = now(),
            expires_at = clock_timestamp() + make_interval(secs => $4)
        WHERE key = $1 AND epoch = $2 AND holder = $3 AND length = $5
        RETURNING key
    ), added AS (
        INSERT INTO fellow_records (conversation, position, record)
        SELECT key, $5 + number - 1, record
        FROM held, unnest($6) WITH ORDINALITY AS batch (record, number)
    )
    SELECT CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
    END FROM held";

const RENEW: &str = "
    UPDATE fellow_conversations SET expires_at = clock_timestamp() + make_interval(secs => $4)
    WHERE key = $1 AND epoch = $2 AND holder = $3
    RETURNING length";

const RELEASE: &str = "
    UPDATE fellow_conversations SET holder = NULL, expires_at = NULL
    WHERE key = $1 AND epoch = $2 AND holder = $3
    RETURNING length";

const FORGET_EMPTY: &str =
    "DELETE FROM fellow_conversations WHERE key = $1 AND length = 0 AND holder IS NULL";

pub(super) struct Claim {
    store: PostgresStore,
    id: String,
    /// The conversation's row. One that is deleted and begun again gets another.
    key: i64,
    epoch: i64,
    /// Drawn at random, so that a repeated `ACQUIRE` knows the lease for its own.
    holder: i64,
    pub(super) term: Term,
}

impl Claim {
    pub(super) async fn acquire(store: PostgresStore, id: String) -> Result<Self, Error> {
        let holder = RandomState::new().hash_one(()).cast_signed();
        let (stored_id, mut sent) = (stored_id(&id)?, Instant::now());
        let query = || {
            sent = Instant::now();
            let seconds = store.lease_time.as_secs_f64();
            sqlx::query_as(ACQUIRE)
                .bind(stored_id)
                .bind(holder)
                .bind(seconds)
        };
        let [(key, epoch)] = store.database.fetch("acquire a lease", query).await?[..] else {
            return Err(busy(&id));
        };
        Ok(Self {
            term: Term::new(sent, store.lease_time),
            store,
            id,
            key,
            epoch,
            holder,
        })
    }

    pub(super) async fn append(&self, position: u64, records: &[String]) -> Result<(), Error> {
        if records.iter().map(String::len).sum::<usize>() > MAX_APPEND_BYTES {
            let message = format!("one append holds at most {} MiB", MAX_APPEND_BYTES >> 20);
            return Err(Error::new(ErrorKind::Store, message));
        }
        let bytes: Vec<&[u8]> = records.iter().map(String::as_bytes).collect();
        let (mut sent, mut attempts) = (Instant::now(), 0);
        let query = || {
            (sent, attempts) = (Instant::now(), attempts + 1);
            let query = self
                .fenced::<()>(APPEND)
                .bind(self.term.length.as_secs_f64());
            query.bind(stored_position(position)).bind(&bytes)
        };
        if !self
            .database()
            .fetch("append to a conversation", query)
            .await?
            .is_empty()
        {
            self.term.extend(sent);
            return Ok(());
        }

        let id = &self.id;
        let Some(length) = self.extend(&self.database()).await? else {
            let message = format!("the lease on conversation {id:?} has been taken over");
            return Err(Error::new(ErrorKind::Busy, message));
        };
        // An earlier attempt may have been committed, with only its answer lost.
        if attempts > 1 && self.store.read(id, position).await? == records {
            return Ok(());
        }
        let message = format!("conversation {id:?} has {length} records, not {position}");
        Err(Error::new(ErrorKind::Store, message))
    }

    /// It gives up early enough to leave time for another try, on another connection.
    pub(super) async fn renew(&self) -> Result<(), Error> {
        self.extend(&self.store.database.within(self.term.length / 3))
            .await
            .map(drop)
    }

    /// The conversation's length, or `None` if the lease has been taken over.
    async fn extend(&self, database: &Database) -> Result<Option<i64>, Error> {
        let mut sent = Instant::now();
        let query = || {
            sent = Instant::now();
            self.fenced(RENEW).bind(self.term.length.as_secs_f64())
        };
        let length = database
            .fetch("renew a lease", query)
            .await?
            .first()
            .map(|&(length,)| length);
        match length {
            Some(_) => self.term.extend(sent),
            None => self.term.revoke(),
        }
        Ok(length)
    }

    pub(super) async fn release(&self) -> Result<(), Error> {
        let (database, action) = (self.database(), "release a lease");
        if let [(0_i64,)] = database.fetch(action, || self.fenced(RELEASE)).await?[..] {
            database
                .fetch(action, || {
                    sqlx::query_as::<_, ()>(FORGET_EMPTY).bind(self.key)
                })
                .await?;
        }
        Ok(())
    }

    /// A statement whose first three parameters name this lease.
    fn fenced<'q, Row: FromPgRow>(&self, statement: &'static str) -> Query<'q, Row> {
        sqlx::query_as(statement)
            .bind(self.key)
            .bind(self.epoch)
            .bind(self.holder)
    }

    fn database(&self) -> Database {
        self.store.database.within(if self.term.is_over() {
            LAST_TRY
        } else {
            Duration::MAX
        })
    }
}
