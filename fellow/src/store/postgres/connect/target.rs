//! The servers that a connection string names, and how each is to be reached.

use std::{env, net::IpAddr, path::PathBuf};

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use super::{
    options::Options,
    syntax::malformed,
    tls::{HostCheck, Trust},
};
use crate::error::Error;

pub(super) struct Target {
    pub(super) options: PgConnectOptions,
    /// The address to connect to, if it is not the host's.
    pub(super) address: Option<String>,
    /// Set if the server's certificate is to be checked against one file alone.
    pub(super) trust: Option<Trust>,
}

/// One entry of the lists `host`, `hostaddr` and `port`.
struct Place<'a> {
    host: Option<&'a str>,
    address: Option<&'a str>,
    port: Option<&'a str>,
}

impl Target {
    /// One for each host, and at least one.
    pub(super) fn all(given: &Options) -> Result<Vec<Self>, Error> {
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| {
            let list = given.get(name).map(|list| list.split(',').map(str::trim));
            Vec::from_iter(list.into_iter().flatten())
        });
        let count = hosts.len().max(addresses.len()).max(1);
        let fits = |list: &[&str]| list.is_empty() || list.len() == count;
        if !(fits(&hosts) && fits(&addresses) && (fits(&ports) || ports.len() == 1)) {
            return Err(Error::setup(
                "the database's `host`, `hostaddr` and `port` must list equally many servers",
            ));
        }
        let place = |index: usize| Place {
            host: entry(&hosts, index),
            address: entry(&addresses, index),
            port: entry(&ports, index % ports.len().max(1)),
        };
        (0..count)
            .map(|index| Self::at(&place(index), given))
            .collect()
    }

    fn at(place: &Place<'_>, given: &Options) -> Result<Self, Error> {
        let mut options = driver_options(place, given)?;
        let mut mode = ssl_mode(given)?;
        let is_unix_socket = options.get_socket().is_some() || options.get_host().starts_with('/');
        if is_unix_socket {
            if requires_channel_binding(given)? {
                return Err(Error::setup(NO_CHANNEL_TO_BIND));
            }
            mode = PgSslMode::Disable;
        }
        let client = client_certificate(given)?;
        if let Some((certificate, key)) = &client {
            options = options.ssl_client_cert(certificate).ssl_client_key(key);
        }
        Ok(Self {
            options: options.ssl_mode(mode),
            address: place.address.map(str::to_owned),
            trust: trust(mode, given, client)?,
        })
    }
}

const NO_CHANNEL_TO_BIND: &str =
    "`channel_binding=require` needs TLS, which a socket or `sslmode=disable` does not have";

fn entry<'a>(list: &[&'a str], index: usize) -> Option<&'a str> {
    list.get(index).copied().filter(|entry| !entry.is_empty())
}

/// They go through a URL, since only then does sqlx look for the password in `~/.pgpass`.
fn driver_options(place: &Place<'_>, given: &Options) -> Result<PgConnectOptions, Error> {
    if place
        .address
        .is_some_and(|address| address.parse::<IpAddr>().is_err())
    {
        return Err(Error::setup("`hostaddr` must be an IP address"));
    }
    // An address wins over a socket's folder, as in libpq.
    let is_used = |host: &&str| place.address.is_none() || !host.starts_with('/');
    let name = given.get("application_name");
    let mut pairs = vec![
        ("host", place.host.filter(is_used).or(place.address)),
        ("hostaddr", place.address),
        ("port", place.port),
        (
            "application_name",
            name.or(given.get("fallback_application_name")),
        ),
    ];
    let as_given = ["dbname", "password", "statement-cache-capacity", "user"];
    pairs.extend(as_given.map(|name| (name, given.get(name))));
    let for_the_server = given.for_the_server.iter();
    pairs.extend(for_the_server.map(|(name, value)| (&**name, Some(&**value))));

    let pairs = pairs
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    let url = Url::parse_with_params("postgres://", pairs).map_err(|_| malformed())?;
    let options =
        PgConnectOptions::from_url(&url).map_err(|error| malformed().with_source(error))?;
    Ok(options
        // PgBouncer refuses this setting, and the store reads no floats.
        .extra_float_digits(None)
        // Behind a pooler, the text of a statement holds what was said.
        .disable_statement_logging()
        // sqlx is left to check only against the system's authorities.
        .ssl_root_cert_from_pem(Vec::new()))
}

pub(super) fn requires_channel_binding(given: &Options) -> Result<bool, Error> {
    match given.get("channel_binding") {
        None | Some("disable" | "prefer") => Ok(false),
        Some("require") => Ok(true),
        Some(_) => Err(Error::setup(
            "`channel_binding` must be disable, prefer or require",
        )),
    }
}

fn ssl_mode(given: &Options) -> Result<PgSslMode, Error> {
    let trusts_system = given.get("sslrootcert") == Some("system");
    let mode = match given.get("sslmode") {
        None if trusts_system => PgSslMode::VerifyFull,
        None => PgSslMode::Prefer,
        Some(mode) => mode.parse().map_err(|_| {
            Error::setup(format!(
                "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full; {}",
                malformed()
            ))
        })?,
    };
    // Channel binding proves that nobody stands between the two ends. sqlx cannot do it, but a
    // certificate that is checked in full proves the same.
    match (mode, requires_channel_binding(given)?) {
        (PgSslMode::Disable, true) => Err(Error::setup(NO_CHANNEL_TO_BIND)),
        (_, true) | (PgSslMode::VerifyFull, _) => Ok(PgSslMode::VerifyFull),
        _ if trusts_system => Err(Error::setup(
            "`sslrootcert=system` needs `sslmode=verify-full`, since anyone can get a certificate \
             from a public authority",
        )),
        _ => Ok(mode),
    }
}

/// The files of the client's own certificate and key.
fn client_certificate(given: &Options) -> Result<Option<(PathBuf, PathBuf)>, Error> {
    let [certificate, key] = ["sslcert", "sslkey"].map(|name| given.get(name).map(PathBuf::from));
    let is_asked_for = certificate.is_some() || key.is_some();
    let certificate = certificate.or_else(|| libpq_file("postgresql.crt"));
    let both = certificate.zip(key.or_else(|| libpq_file("postgresql.key")));
    if is_asked_for && both.is_none() {
        return Err(Error::setup(
            "`sslcert` and `sslkey` must be given together",
        ));
    }
    Ok(both)
}

fn trust(
    mode: PgSslMode,
    given: &Options,
    client: Option<(PathBuf, PathBuf)>,
) -> Result<Option<Trust>, Error> {
    let host_check = match mode {
        // Whoever could forge a certificate here could as well decline TLS.
        PgSslMode::Disable | PgSslMode::Allow | PgSslMode::Prefer => return Ok(None),
        PgSslMode::Require | PgSslMode::VerifyCa => HostCheck::Skip,
        PgSslMode::VerifyFull => HostCheck::Verify,
    };
    let roots = match given.get("sslrootcert") {
        Some("system") => return Ok(None),
        Some(roots) => Some(PathBuf::from(roots)),
        None => libpq_file("root.crt"),
    };
    let Some(roots) = roots else {
        if matches!(mode, PgSslMode::VerifyCa) {
            return Err(Error::setup(
                "`sslmode=verify-ca` needs `sslrootcert`, since anyone can get a certificate from a \
                 public authority; to trust those, use `sslmode=verify-full`",
            ));
        }
        return Ok(None);
    };
    if let Some(list) = libpq_file("root.crl") {
        let list = list.display();
        let message = format!("Fellow cannot check the revocation list {list}, as libpq would");
        return Err(Error::setup(message));
    }
    Ok(Some(Trust {
        roots,
        host_check,
        client,
    }))
}

/// A file that libpq uses unasked, if it is there.
fn libpq_file(name: &str) -> Option<PathBuf> {
    let folder = if cfg!(windows) {
        PathBuf::from(env::var_os("APPDATA")?).join("postgresql")
    } else {
        env::home_dir()?.join(".postgresql")
    };
    let file = folder.join(name);
    if file.exists() { Some(file) } else { None }
}
