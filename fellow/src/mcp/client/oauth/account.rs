//! One user at one server: their token for each request, and its renewal.

use std::sync::Arc;

use async_trait::async_trait;
use http::StatusCode;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, WWWAuthenticateParams,
};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{
    record::{Client, Record, Tokens},
    settings::OAuth,
};
use crate::{
    error::{Error, ErrorKind, cause_chain},
    mcp::{
        client::bearer::{Bearer, Refusal, unauthorized},
        loopback::is_loopback,
    },
    text::excerpt,
};

const MAX_QUOTED: usize = 500;
const MAX_SHOWN_PATH: usize = 12;
const NEEDS_HTTPS: &str =
    "OAuth needs an https:// URL, so that nobody on the way can read its tokens";

#[derive(Clone)]
pub(in crate::mcp::client) struct Account {
    pub(super) settings: OAuth,
    server: Url,
    /// Calls queue here, so that only one of them at a time waits for the store's lock.
    queue: Arc<Mutex<()>>,
}

/// The sole right to change the record.
struct Turn {
    _in_store: Box<dyn Send>,
    _in_process: OwnedMutexGuard<()>,
}

impl Account {
    pub(in crate::mcp::client) fn new(settings: OAuth, server: Url) -> Self {
        Self {
            settings,
            server,
            queue: Arc::default(),
        }
    }

    pub(super) async fn load(&self) -> Result<Record, Error> {
        let server = self.server.as_str();
        Record::read(self.settings.store.load(server).await?.as_deref(), server)
    }

    async fn turn(&self) -> Result<Turn, Error> {
        Ok(Turn {
            _in_process: self.queue.clone().lock_owned().await,
            _in_store: self.settings.store.lock(self.server.as_str()).await?,
        })
    }

    async fn save(&self, record: &Record) -> Result<(), Error> {
        let json = serde_json::to_string(record).map_err(|cause| {
            Error::new(ErrorKind::Store, "cannot write the sign-in").with_source(cause)
        })?;
        self.settings.store.save(self.server.as_str(), &json).await
    }

    pub(super) async fn change(&self, change: impl FnOnce(&mut Record)) -> Result<(), Error> {
        let _turn = self.turn().await?;
        let stored = self.load().await?;
        let mut record = stored.clone();
        change(&mut record);
        if record != stored {
            self.save(&record).await?;
        }
        Ok(())
    }

    /// The challenge says where the next refresh or sign-in finds the authorization server.
    async fn note_challenge(&self, refusal: &Refusal) -> Result<(), Error> {
        let challenge = Some(refusal.challenge.clone()).filter(|text| !text.is_empty());
        self.change(|record| record.challenge = challenge).await
    }

    pub(in crate::mcp::client) async fn sign_out(&self) -> Result<(), Error> {
        let _turn = self.turn().await?;
        self.settings.store.delete(self.server.as_str()).await
    }

    /// The token that takes the place of `stale`, or `None` if the user has to sign in.
    async fn renew(&self, stale: &str) -> Result<Option<String>, Error> {
        let turn = self.turn().await?;
        let mut record = self.load().await?;
        let (Some(client), Some(tokens)) = (record.client.clone(), record.tokens.take()) else {
            return Ok(None);
        };
        // Another call or process has renewed it meanwhile.
        if tokens.access != stale && !tokens.has_expired() {
            return Ok(Some(tokens.access));
        }
        if tokens.refresh.is_none() {
            return Ok(None);
        }
        // The old refresh token may stop working once it is sent, so the new one must be saved
        // even if the call that needed it is cancelled.
        let account = self.clone();
        let renewing = tokio::spawn(async move {
            let _turn = turn;
            let challenge = record.challenge.as_deref();
            record.tokens = account.refresh(&client, &tokens, challenge).await?;
            account.save(&record).await?;
            Ok(record.tokens.map(|tokens| tokens.access))
        });
        let stopped = |cause| unauthorized("its token was not renewed").with_source(cause);
        renewing.await.map_err(stopped)?
    }

    /// New tokens from the authorization server, or `None` if it no longer takes these.
    async fn refresh(
        &self,
        client: &Client,
        tokens: &Tokens,
        challenge: Option<&str>,
    ) -> Result<Option<Tokens>, Error> {
        let failed = |cause| self.failure("cannot renew its token", &cause);
        let (mut manager, _) = self.discover(challenge).await?;
        let mut config = OAuthClientConfig::new(&client.id, self.server.as_str());
        config.client_secret = self.secret_of(client);
        manager.configure_client(config).map_err(failed)?;
        let credentials = InMemoryCredentialStore::new();
        let given = credentials.save(tokens.credentials(client)).await;
        given.map_err(failed)?;
        manager.set_credential_store(credentials);

        // rmcp sends nothing to another issuer than the one that gave the tokens.
        match manager.refresh_token().await {
            Ok(response) => Ok(Some(Tokens::received(&response))),
            Err(AuthError::TokenRefreshRejected(_)) => Ok(None),
            Err(AuthError::AuthorizationRequired) => Err(unauthorized(
                "it names another authorization server than before, so the user must sign in again",
            )),
            Err(cause) => Err(failed(cause)),
        }
    }

    pub(super) fn secret_of(&self, client: &Client) -> Option<String> {
        if self.settings.client_id.as_ref() == Some(&client.id) {
            return self.settings.client_secret.clone();
        }
        client.secret.clone()
    }

    /// Finds the authorization server that the MCP server names.
    pub(super) async fn discover(
        &self,
        challenge: Option<&str>,
    ) -> Result<(AuthorizationManager, AuthorizationMetadata), Error> {
        if !is_confidential(&self.server) {
            return Err(Error::setup(NEEDS_HTTPS));
        }
        let failed = |cause| self.failure("cannot find its authorization server", &cause);
        // The URL is sent to the authorization server, which must not learn a key that is in it.
        let resource = without_secrets(&self.server);
        let manager = if self.settings.allows_private_addresses {
            AuthorizationManager::new_allowing_private_addresses(resource).await
        } else {
            AuthorizationManager::new(resource).await
        };
        let mut manager = manager.map_err(failed)?;
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer).map_err(failed)?;
        }
        let found = manager.resolve_metadata_from_challenge(challenge).await;
        let metadata = found.map_err(failed)?.metadata;

        // The host opens the first of these in a browser, so it must not be a file or a script.
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
        for endpoint in endpoints.into_iter().chain(&metadata.registration_endpoint) {
            if !Url::parse(endpoint).is_ok_and(|url| is_confidential(&url)) {
                let endpoint = excerpt(endpoint, MAX_QUOTED);
                return Err(unauthorized(format!(
                    "its authorization server names {endpoint:?}, but {NEEDS_HTTPS}"
                )));
            }
        }
        manager.set_metadata(metadata.clone());
        Ok((manager, metadata))
    }

    /// rmcp quotes URLs that end in the server's path, and a long path may hold a key.
    pub(super) fn failure(&self, action: &str, cause: &AuthError) -> Error {
        let kind = match cause {
            AuthError::HttpError(_) | AuthError::DiscoveryRequestFailed { .. } => {
                ErrorKind::Network
            }
            _ => ErrorKind::Authentication,
        };
        let mut cause = cause_chain(cause);
        let path = self.server.path().trim_end_matches('/');
        if path.len() > MAX_SHOWN_PATH {
            cause = cause.replace(path, "/...");
        }
        Error::new(kind, format!("{action}: {}", quoted(&cause)))
    }
}

#[async_trait]
impl Bearer for Account {
    async fn token(&self) -> Result<Option<String>, Error> {
        let Some(tokens) = self.load().await?.tokens else {
            return Ok(None);
        };
        if !tokens.is_due_for_renewal() {
            return Ok(Some(tokens.access));
        }
        match self.renew(&tokens.access).await {
            Err(error) if !tokens.has_expired() => {
                tracing::warn!("an MCP server's token is about to expire: {error}");
                Ok(Some(tokens.access))
            }
            renewed => renewed,
        }
    }

    async fn replace(&self, rejected: &str, refusal: &Refusal) -> Result<Option<String>, Error> {
        self.note_challenge(refusal).await?;
        self.renew(rejected).await
    }

    async fn refused(&self, refusal: &Refusal) -> Error {
        if !is_confidential(&self.server) {
            return unauthorized(format!("it wants a token, and {NEEDS_HTTPS}"));
        }
        let wanted = WWWAuthenticateParams::parse(&refusal.challenge, &self.server);
        let (why, noted) = if refusal.status == StatusCode::UNAUTHORIZED {
            let noted = self.note_challenge(refusal).await;
            ("the user must sign in to it".to_owned(), noted)
        } else if let Some(scope) = wanted.scope {
            let scopes = scope.split_whitespace().map(str::to_owned);
            let noted = self.change(|record| record.add_scopes(scopes)).await;
            let scope = quoted(&scope);
            let why = format!("the user must sign in to it again, to grant the scope `{scope}`");
            (why, noted)
        } else {
            return unauthorized("it does not allow this to the user");
        };
        noted.err().unwrap_or_else(|| unauthorized(why))
    }
}

fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

fn without_secrets(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// A server's words, fit for one line of a message.
pub(super) fn quoted(text: &str) -> String {
    excerpt(text, MAX_QUOTED).replace(char::is_control, " ")
}
