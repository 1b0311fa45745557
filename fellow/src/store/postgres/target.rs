//! Reads a connection URL. sqlx ignores an option that it does not know, and checks certificates
//! less strictly than libpq, so each option is looked at here first.

use std::{collections::HashMap, env, path::PathBuf, time::Duration};

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use super::tls::{HostCheck, Trust};
use crate::error::Error;

const FORM: &str = "the database URL must look like postgres://user:password@host:5432/name, \
                    with any of / ? # % in the password percent-encoded";

/// The options that sqlx carries out as libpq does, or that are its own.
const PASSED_ON: [&str; 9] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "statement-cache-capacity",
    "user",
];

/// The options that are read here, each with the variable that libpq takes as its default.
const READ_HERE: [(&str, &str); 6] = [
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("hostaddr", "PGHOSTADDR"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
];

/// libpq's options that are not carried out, each with its variable and with the values that ask
/// for nothing more than is done anyway.
const NOT_CARRIED_OUT: [(&str, &str, &[&str]); 8] = [
    (
        "channel_binding",
        "PGCHANNELBINDING",
        &["disable", "prefer"],
    ),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    (
        "ssl_min_protocol_version",
        "PGSSLMINPROTOCOLVERSION",
        &["TLSv1", "TLSv1.1", "TLSv1.2"],
    ),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", &["any"]),
];

/// The server that a URL names, and how to reach it.
pub(super) struct Target {
    pub(super) options: PgConnectOptions,
    /// The address to connect to, if it is not the host's.
    pub(super) address: Option<String>,
    /// Set if the server's certificate is to be checked against one file alone.
    pub(super) trust: Option<Trust>,
    pub(super) connect_timeout: Option<Duration>,
}

/// The values of the options in [`READ_HERE`].
type Settings = HashMap<&'static str, String>;

impl Target {
    /// No error quotes the URL or an option's value, since either may hold a password.
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        let mut url = Url::parse(url).map_err(|error| Error::setup(FORM).with_source(error))?;
        // sqlx takes any scheme, so it would read `host:5432/name` as a database on the default host.
        if !matches!(url.scheme(), "postgres" | "postgresql") || url.cannot_be_a_base() {
            return Err(Error::setup(FORM));
        }
        let settings = take_settings(&mut url)?;
        let options = PgConnectOptions::from_url(&url);
        let mut options = options.map_err(|error| Error::setup(FORM).with_source(error))?;
        // PgBouncer refuses this setting, and the store reads no floats.
        options = options.extra_float_digits(None);
        // Behind a pooler, the text of a statement holds what was said.
        options = options.disable_statement_logging();
        // sqlx is left to check only against the system's authorities.
        options = options.ssl_root_cert_from_pem(Vec::new());
        if let Some(path) = settings.get("sslcert") {
            options = options.ssl_client_cert(path);
        }
        if let Some(path) = settings.get("sslkey") {
            options = options.ssl_client_key(path);
        }

        let mode = ssl_mode(&settings)?;
        let is_unix_socket = options.get_socket().is_some() || options.get_host().starts_with('/');
        let trust = if is_unix_socket {
            None
        } else {
            trust(mode, &settings)?
        };
        Ok(Self {
            options: options.ssl_mode(mode),
            address: settings.get("hostaddr").cloned(),
            trust,
            connect_timeout: connect_timeout(&settings)?,
        })
    }
}

/// Checks all options, and leaves in the URL only those that are for sqlx.
fn take_settings(url: &mut Url) -> Result<Settings, Error> {
    let mut given: HashMap<String, String> = HashMap::new();
    let mut passed_on = Vec::new();
    for (name, value) in url.query_pairs().into_owned() {
        let name = match name.as_str() {
            "ssl-mode" => "sslmode",
            "ssl-root-cert" | "ssl-ca" => "sslrootcert",
            "ssl-cert" => "sslcert",
            "ssl-key" => "sslkey",
            name => name,
        };
        let is_server_setting = name.starts_with("options[") && name.ends_with(']');
        let is_checked = READ_HERE.iter().any(|(known, _)| *known == name)
            || NOT_CARRIED_OUT.iter().any(|(known, ..)| *known == name);
        if PASSED_ON.contains(&name) || is_server_setting {
            passed_on.push((name.to_owned(), value.clone()));
        } else if !is_checked {
            return Err(unknown_option(name));
        }
        given.insert(name.to_owned(), value);
    }
    url.query_pairs_mut().clear().extend_pairs(passed_on);

    let mut value_of = |name: &str, variable: &str| {
        let value = given.remove(name).or_else(|| env::var(variable).ok());
        value.filter(|value| !value.is_empty())
    };
    for (name, variable, harmless) in NOT_CARRIED_OUT {
        if value_of(name, variable).is_some_and(|value| !harmless.contains(&value.as_str())) {
            return Err(Error::setup(format!(
                "the database's `{name}`, from the URL or {variable}, asks for a check that Fellow \
                 cannot make; remove it to connect without that check"
            )));
        }
    }
    let read = |(name, variable)| Some((name, value_of(name, variable)?));
    Ok(READ_HERE.into_iter().filter_map(read).collect())
}

fn unknown_option(name: &str) -> Error {
    // A `?` in a password makes the rest of it look like an option.
    if name.contains('@') {
        return Error::setup(FORM);
    }
    let mut known = Vec::from(PASSED_ON);
    known.extend(READ_HERE.map(|(name, _)| name));
    known.sort_unstable();
    known.dedup();
    let known = known.join(", ");
    Error::setup(format!(
        "the database URL has the unknown option {name:?}; it may have {known}"
    ))
}

fn ssl_mode(settings: &Settings) -> Result<PgSslMode, Error> {
    let trusts_system = settings
        .get("sslrootcert")
        .is_some_and(|roots| roots == "system");
    let mode = match settings.get("sslmode") {
        None if trusts_system => PgSslMode::VerifyFull,
        None => PgSslMode::Prefer,
        Some(mode) => mode.parse().map_err(|_| {
            Error::setup(format!(
                "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full; {FORM}"
            ))
        })?,
    };
    if trusts_system && !matches!(mode, PgSslMode::VerifyFull) {
        return Err(Error::setup(
            "`sslrootcert=system` needs `sslmode=verify-full`, since anyone can get a certificate \
             from a public authority",
        ));
    }
    Ok(mode)
}

fn trust(mode: PgSslMode, settings: &Settings) -> Result<Option<Trust>, Error> {
    let host_check = match mode {
        // Whoever could forge a certificate here could as well decline TLS.
        PgSslMode::Disable | PgSslMode::Allow | PgSslMode::Prefer => return Ok(None),
        PgSslMode::Require | PgSslMode::VerifyCa => HostCheck::Skip,
        PgSslMode::VerifyFull => HostCheck::Verify,
    };
    let roots = match settings.get("sslrootcert") {
        Some(roots) if roots == "system" => return Ok(None),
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
    let client = match (settings.get("sslcert"), settings.get("sslkey")) {
        (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
        (None, None) => None,
        _ => {
            return Err(Error::setup(
                "`sslcert` and `sslkey` must be given together",
            ));
        }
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

fn connect_timeout(settings: &Settings) -> Result<Option<Duration>, Error> {
    let Some(seconds) = settings.get("connect_timeout") else {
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
