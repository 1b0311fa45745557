//! Finds the server to use among those that a connection string names, and again after a failover.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool, Row,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::sync::Mutex;

use super::{
    advice::advised,
    options::Options,
    target::{Target, requires_channel_binding},
    tls::Tunnel,
};
use crate::{
    error::{Error, ErrorKind},
    store::postgres::{
        driver::{code_of, failure, within},
        protocol::Protocol,
    },
};

/// The server's `pg_hba.conf` has no line for this kind of connection.
const NOT_ADMITTED: &str = "28000";

pub(in crate::store::postgres) struct Hosts {
    hosts: Vec<Host>,
    /// The one that the pool connects to.
    current: AtomicUsize,
    /// Held during a search, so that a thousand failing statements start only one.
    searching: Arc<Mutex<()>>,
    needs_primary: bool,
    requires_channel_binding: bool,
    time_for_each: Duration,
}

struct Host {
    /// What messages call it.
    name: String,
    options: PgConnectOptions,
    /// What `options` lead through, if they do.
    tunnel: Option<Tunnel>,
}

impl Hosts {
    /// `timeout` is the time for trying all of them.
    pub(in crate::store::postgres) fn parse(text: &str, timeout: Duration) -> Result<Self, Error> {
        let given = Options::parse(text)?;
        let hosts = Target::all(&given)?.into_iter().map(Host::new);
        let hosts = hosts.collect::<Result<Vec<_>, _>>()?;
        let needs_primary = match given.get("target_session_attrs") {
            None | Some("any") => hosts.len() > 1,
            Some("read-write" | "primary") => true,
            Some(_) => {
                return Err(Error::setup(
                    "`target_session_attrs` must be any, read-write or primary, since a store writes",
                ));
            }
        };
        let share = timeout / u32::try_from(hosts.len()).unwrap_or(u32::MAX);
        Ok(Self {
            time_for_each: connect_timeout(&given)?.map_or(share, |limit| limit.min(timeout)),
            requires_channel_binding: requires_channel_binding(&given)?,
            current: AtomicUsize::new(0),
            searching: Arc::default(),
            needs_primary,
            hosts,
        })
    }

    /// The first host that will do, starting with the current one, and how to talk to it.
    ///
    /// A pool would keep trying, and then report a timeout in place of the cause.
    pub(in crate::store::postgres) async fn find(
        &self,
    ) -> Result<(PgConnectOptions, Protocol), Error> {
        let mut failures = Vec::new();
        let in_turn = self.hosts.iter().enumerate().cycle();
        for (index, host) in in_turn
            .skip(self.current.load(Relaxed))
            .take(self.hosts.len())
        {
            let action = format!("connect to {}", host.name);
            match within(self.time_for_each, host.probe(self.needs_primary)).await {
                Ok(Some(found)) => {
                    self.current.store(index, Relaxed);
                    return Ok(found);
                }
                Ok(None) => {
                    let message = format!("PostgreSQL: cannot {action}: it takes no writes");
                    failures.push(Error::new(ErrorKind::Store, message).with_retryable(true));
                }
                Err(error) => {
                    let error = failure(&action, Tunnel::cause(host.tunnel.as_ref(), error));
                    failures.push(advised(error, self.requires_channel_binding));
                }
            }
        }
        Err(joined(failures))
    }

    /// After a failure, looks in the background for a host that has taken over, and sends the pool there.
    pub(in crate::store::postgres) fn fail_over(self: &Arc<Self>, pool: &PgPool) {
        if self.hosts.len() == 1 {
            return;
        }
        let Ok(searching) = self.searching.clone().try_lock_owned() else {
            return;
        };
        let hosts = self.clone();
        let pool = pool.clone();
        tokio::spawn(async move {
            match hosts.find().await {
                Ok((options, _)) => pool.set_connect_options(options),
                Err(error) => tracing::debug!(%error, "no host of PostgreSQL takes writes"),
            }
            drop(searching);
        });
    }

    /// What lies behind an error that the pool met while it connected.
    pub(in crate::store::postgres) fn cause(&self, error: sqlx::Error) -> sqlx::Error {
        let current = self.hosts.get(self.current.load(Relaxed));
        Tunnel::cause(current.and_then(|host| host.tunnel.as_ref()), error)
    }
}

impl Host {
    fn new(target: Target) -> Result<Self, Error> {
        let Target {
            mut options,
            address,
            trust,
        } = target;
        let name = match options.get_socket() {
            Some(folder) => format!("the socket in {}", folder.display()),
            None => format!("{}:{}", options.get_host(), options.get_port()),
        };
        let tunnel = trust.map(|trust| Tunnel::open(&mut options, address, &trust));
        Ok(Self {
            tunnel: tunnel.transpose()?,
            name,
            options,
        })
    }

    /// `None` if it is a standby, and a primary is needed.
    async fn probe(
        &self,
        needs_primary: bool,
    ) -> Result<Option<(PgConnectOptions, Protocol)>, sqlx::Error> {
        let (options, mut connection) = self.connect().await?;
        let protocol = Protocol::of(&mut connection).await?;
        let is_unfit = needs_primary && is_read_only(&mut connection).await?;
        connection.close().await?;
        if is_unfit {
            return Ok(None);
        }
        Ok(Some((options, protocol)))
    }

    /// With `allow` or `prefer`, libpq tries the other way too if the server does not admit the first.
    async fn connect(&self) -> Result<(PgConnectOptions, PgConnection), sqlx::Error> {
        let refusal = match self.options.connect().await {
            Ok(connection) => return Ok((self.options.clone(), connection)),
            Err(error) => error,
        };
        let other_mode = match (self.options.get_ssl_mode(), code_of(&refusal).as_deref()) {
            (PgSslMode::Allow, Some(NOT_ADMITTED)) => PgSslMode::Require,
            (PgSslMode::Prefer, Some(NOT_ADMITTED)) => PgSslMode::Disable,
            _ => return Err(refusal),
        };
        let options = self.options.clone().ssl_mode(other_mode);
        let connection = options.connect().await.map_err(|_| refusal)?;
        Ok((options, connection))
    }
}

async fn is_read_only(connection: &mut PgConnection) -> Result<bool, sqlx::Error> {
    let asking = sqlx::raw_sql("SELECT current_setting('transaction_read_only') = 'on'");
    asking.fetch_one(connection).await?.try_get(0)
}

/// One error for all the hosts. It may pass if any of theirs may.
fn joined(failures: Vec<Error>) -> Error {
    let failures = match <[Error; 1]>::try_from(failures) {
        Ok([only]) => return only,
        Err(several) => several,
    };
    let messages: Vec<_> = failures.iter().map(Error::message).collect();
    Error::new(ErrorKind::Store, messages.join("; "))
        .with_retryable(failures.iter().any(Error::is_retryable))
}

fn connect_timeout(given: &Options) -> Result<Option<Duration>, Error> {
    let Some(seconds) = given.get("connect_timeout") else {
        return Ok(None);
    };
    match seconds.trim().parse::<i64>() {
        Ok(..=0) => Ok(None),
        Ok(seconds) => Ok(Some(Duration::from_secs(seconds.unsigned_abs()))),
        Err(_) => Err(Error::setup(
            "`connect_timeout` must be a whole number of seconds",
        )),
    }
}
