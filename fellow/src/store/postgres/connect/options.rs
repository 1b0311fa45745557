//! libpq's options, and what becomes of each.

use std::{collections::HashMap, env};

use super::syntax::{self, malformed};
use crate::{error::Error, text::nearest_first};

enum Handling {
    CarriedOut,
    /// It asks for nothing that the store needs or could get wrong.
    Ignored,
    /// Only these values ask for no more than is done anyway. The text says what to do about others.
    Only(&'static [&'static str], &'static str),
}

use Handling::{CarriedOut, Ignored, Only};

const NO_CHECK: &str = "Fellow cannot make that check; remove it to connect without";

/// Each option, with the variable that libpq takes as its default.
#[rustfmt::skip]
const OPTIONS: &[(&str, Option<&str>, Handling)] = &[
    ("application_name", Some("PGAPPNAME"), CarriedOut),
    ("channel_binding", Some("PGCHANNELBINDING"), CarriedOut),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), CarriedOut),
    ("dbname", Some("PGDATABASE"), CarriedOut),
    ("fallback_application_name", None, CarriedOut),
    ("host", Some("PGHOST"), CarriedOut),
    ("hostaddr", Some("PGHOSTADDR"), CarriedOut),
    ("password", Some("PGPASSWORD"), CarriedOut),
    ("port", Some("PGPORT"), CarriedOut),
    ("sslcert", Some("PGSSLCERT"), CarriedOut),
    ("sslkey", Some("PGSSLKEY"), CarriedOut),
    ("sslmode", Some("PGSSLMODE"), CarriedOut),
    ("sslrootcert", Some("PGSSLROOTCERT"), CarriedOut),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), CarriedOut),
    ("user", Some("PGUSER"), CarriedOut),
    // This one is sqlx's own.
    ("statement-cache-capacity", None, CarriedOut),

    // The store gives up on a silent connection by its own `timeout`, and closes idle ones.
    ("keepalives", None, Ignored),
    ("keepalives_count", None, Ignored),
    ("keepalives_idle", None, Ignored),
    ("keepalives_interval", None, Ignored),
    ("tcp_user_timeout", None, Ignored),
    // All text is stored as bytes, and only one of several hosts takes writes.
    ("client_encoding", None, Ignored),
    ("load_balance_hosts", None, Ignored),
    // These tune what Fellow does not do, or does in a way that every server takes.
    ("gssdelegation", None, Ignored),
    ("gsslib", None, Ignored),
    ("krbsrvname", None, Ignored),
    ("max_protocol_version", None, Ignored),
    ("sslcompression", None, Ignored),
    ("sslkeylogfile", None, Ignored),

    ("gssencmode", Some("PGGSSENCMODE"), Only(&["disable", "prefer"], "Fellow has no GSSAPI; use `sslmode=verify-full`")),
    ("min_protocol_version", None, Only(&["3.0"], "Fellow speaks version 3.0")),
    ("passfile", None, Only(&[], "name the file in the variable PGPASSFILE")),
    ("replication", None, Only(&["0", "false", "no", "off"], "the store needs an ordinary connection")),
    ("require_auth", Some("PGREQUIREAUTH"), Only(&[], NO_CHECK)),
    ("requirepeer", Some("PGREQUIREPEER"), Only(&[], NO_CHECK)),
    ("service", Some("PGSERVICE"), Only(&[], "Fellow reads no service file; write its options into the URL")),
    ("ssl_max_protocol_version", None, Only(&["TLSv1.3"], "Fellow uses TLS 1.3 where the server has it")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), Only(&["TLSv1", "TLSv1.1", "TLSv1.2"], NO_CHECK)),
    ("sslcertmode", Some("PGSSLCERTMODE"), Only(&["allow"], NO_CHECK)),
    ("sslcrl", Some("PGSSLCRL"), Only(&[], NO_CHECK)),
    ("sslcrldir", Some("PGSSLCRLDIR"), Only(&[], NO_CHECK)),
    ("sslnegotiation", None, Only(&["postgres"], "remove it, since PostgreSQL takes the usual way too")),
    ("sslpassword", None, Only(&[], "decrypt the key first, with `openssl pkey`")),
    ("sslsni", None, Only(&["1"], "Fellow always sends the host's name")),
];

/// The options that are carried out, from the string or else from the environment.
pub(super) struct Options {
    values: HashMap<&'static str, String>,
    /// `options` and `options[name]`, which add up.
    pub(super) for_the_server: Vec<(String, String)>,
}

impl Options {
    /// No error quotes an option's value, since it may be a password.
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        let is_option = |name: &str| is_for_the_server(name) || known_name(name).is_some();
        let mut given = HashMap::new();
        let mut for_the_server = Vec::new();
        for (name, value) in syntax::parse(text, is_option)? {
            match (&*name, &*value) {
                _ if is_for_the_server(&name) => for_the_server.push((name, value)),
                ("ssl", "true") | ("requiressl", "1") => {
                    given.entry("sslmode").or_insert("require".to_owned());
                }
                ("requiressl", "0") => {}
                _ => {
                    let known = known_name(&name).ok_or_else(|| unknown_option(&name))?;
                    given.insert(known, value);
                }
            }
        }

        let mut values = HashMap::new();
        for (name, variable, handling) in OPTIONS {
            let value = given.remove(name).or_else(|| env::var((*variable)?).ok());
            match (value.filter(|value| !value.is_empty()), handling) {
                (Some(value), CarriedOut) => drop(values.insert(*name, value)),
                (Some(value), Only(harmless, advice)) if !harmless.contains(&value.as_str()) => {
                    let or_variable = variable.map(|variable| format!(" or {variable}"));
                    return Err(Error::setup(format!(
                        "the database's `{name}`, from the URL{}, cannot be honoured: {advice}",
                        or_variable.unwrap_or_default()
                    )));
                }
                _ => {}
            }
        }
        Ok(Self {
            values,
            for_the_server,
        })
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }
}

fn is_for_the_server(name: &str) -> bool {
    name == "options" || name.starts_with("options[") && name.ends_with(']')
}

fn known_name(name: &str) -> Option<&'static str> {
    // sqlx has these spellings too.
    let name = match name {
        "ssl-mode" => "sslmode",
        "ssl-root-cert" | "ssl-ca" => "sslrootcert",
        "ssl-cert" => "sslcert",
        "ssl-key" => "sslkey",
        name => name,
    };
    names().find(|known| *known == name)
}

fn names() -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().map(|(name, ..)| *name)
}

fn unknown_option(name: &str) -> Error {
    // A `/` in a password makes the rest of it look like a name and options.
    if name.contains('@') {
        return malformed();
    }
    let nearest = nearest_first(name, names());
    let nearest = nearest.first().copied().unwrap_or_default();
    Error::setup(format!(
        "the database URL has the unknown option {name:?}; the nearest is `{nearest}`"
    ))
}
