//! Signs in to the MCP servers that a config names.

use super::catalog::Catalog;
use crate::{
    config::McpServer,
    mcp::{OAuth, Remote},
};

impl Catalog {
    /// Lets [`connect`](Self::connect) use the tokens in this `OAuth`'s store, for each server that has
    /// a URL and no `Authorization` header. A server's keys under `oauth` override its settings.
    pub fn oauth(mut self, oauth: OAuth) -> Self {
        self.oauth = Some(oauth);
        self
    }

    pub(crate) fn signs_in_to(&self, server: &McpServer) -> bool {
        let has_own_key = server
            .headers
            .keys()
            .any(|name| name.eq_ignore_ascii_case("authorization"));
        self.oauth.is_some() && server.url.is_some() && !has_own_key
    }

    pub(super) fn with_oauth(&self, remote: Remote, server: &McpServer) -> Result<Remote, String> {
        let oauth = self.oauth.clone().filter(|_| self.signs_in_to(server));
        let (mut oauth, keys) = match (oauth, &server.oauth) {
            (Some(oauth), Some(keys)) => (oauth, keys),
            (Some(oauth), None) => return Ok(remote.oauth(oauth)),
            (None, None) => return Ok(remote),
            (None, Some(_)) if self.oauth.is_none() => {
                return Err("`oauth` needs a store for tokens: call `Catalog::oauth` first".into());
            }
            (None, Some(_)) => {
                return Err(
                    "`oauth` is for a server with a `url` and no `Authorization` header".into(),
                );
            }
        };
        let expand = |text: &String| self.variables.expand(text);
        if let Some(id) = &keys.client_id {
            oauth = oauth.client_id(expand(id)?);
        }
        if let Some(secret) = &keys.client_secret {
            oauth = oauth.client_secret(expand(secret)?);
        }
        if let Some(url) = &keys.client_metadata_url {
            oauth = oauth.client_metadata_url(expand(url)?);
        }
        if let Some(issuer) = &keys.issuer {
            oauth = oauth.issuer(expand(issuer)?);
        }
        if !keys.scopes.is_empty() {
            oauth = oauth.scopes(&keys.scopes);
        }
        if keys.allow_private_addresses {
            oauth = oauth.allow_private_addresses(true);
        }
        Ok(remote.oauth(oauth))
    }
}
