//! What a token store holds for one server. It is stored data, and must keep opening.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use indexmap::IndexSet;
use oauth2::{AccessToken, RefreshToken, TokenResponse, basic::BasicTokenType};
use rmcp::transport::auth::{OAuthTokenResponse, StoredCredentials};
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};

const FORMAT: u32 = 1;
/// A token is renewed this long before it expires, or after half of its life if that is later.
const RENEWAL_MARGIN_SECONDS: u64 = 30;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    server: String,
    /// The header `WWW-Authenticate` of the server's last 401.
    pub(super) challenge: Option<String>,
    /// What the next sign-in asks for: the scopes of the last, and those that the server has missed.
    pub(super) scopes: Vec<String>,
    pub(super) client: Option<Client>,
    pub(super) tokens: Option<Tokens>,
}

/// Who Fellow was at the last sign-in, and at which authorization server.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) id: String,
    /// Only a secret that came from registering. The host keeps its own.
    pub(super) secret: Option<String>,
    pub(super) issuer: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access: String,
    pub(super) refresh: Option<String>,
    /// In seconds since 1970.
    received_at: u64,
    expires_in: Option<u64>,
}

impl Record {
    /// The record in this text. A store that gives another server's record must not leak its tokens.
    pub(super) fn read(stored: Option<&str>, server: &str) -> Result<Self, Error> {
        let Some(stored) = stored else {
            return Ok(Self::empty(server));
        };
        // The parser's own message could quote a token.
        let unreadable = |why| Error::new(ErrorKind::Unreadable, why);
        let record: Self = serde_json::from_str(stored).map_err(|_| {
            unreadable("its stored sign-in is damaged: sign out, and then in again")
        })?;
        if record.format > FORMAT {
            return Err(unreadable("its sign-in was stored by a newer Fellow"));
        }
        if record.server != server {
            return Err(unreadable(
                "the token store gave the sign-in of another server",
            ));
        }
        Ok(record)
    }

    fn empty(server: &str) -> Self {
        Self {
            format: FORMAT,
            server: server.to_owned(),
            challenge: None,
            scopes: Vec::new(),
            client: None,
            tokens: None,
        }
    }

    pub(super) fn add_scopes(&mut self, more: impl IntoIterator<Item = String>) {
        let all: IndexSet<_> = self.scopes.drain(..).chain(more).collect();
        self.scopes.extend(all);
    }
}

impl Tokens {
    pub(super) fn received(response: &OAuthTokenResponse) -> Self {
        // Some servers write 0 for a token that does not expire.
        let life = response.expires_in().filter(|life| !life.is_zero());
        Self {
            access: response.access_token().secret().clone(),
            refresh: response.refresh_token().map(|token| token.secret().clone()),
            received_at: now(),
            expires_in: life.as_ref().map(Duration::as_secs),
        }
    }

    pub(super) fn has_expired(&self) -> bool {
        self.expires_in.is_some_and(|life| self.age() >= life)
    }

    pub(super) fn is_due_for_renewal(&self) -> bool {
        let is_due = |life: u64| self.age() >= life - RENEWAL_MARGIN_SECONDS.min(life / 2);
        self.refresh.is_some() && self.expires_in.is_some_and(is_due)
    }

    fn age(&self) -> u64 {
        now().saturating_sub(self.received_at)
    }

    /// The form in which rmcp refreshes them.
    pub(super) fn credentials(&self, client: &Client) -> StoredCredentials {
        let access = AccessToken::new(self.access.clone());
        let mut tokens =
            OAuthTokenResponse::new(access, BasicTokenType::Bearer, Default::default());
        tokens.set_refresh_token(self.refresh.clone().map(RefreshToken::new));
        StoredCredentials::new(client.id.clone(), Some(tokens), Vec::new(), None)
            .with_issuer(Some(client.issuer.clone()))
    }
}

fn now() -> u64 {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH);
    since_1970.unwrap_or_default().as_secs()
}
