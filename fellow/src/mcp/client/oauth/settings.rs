//! What the host says about signing in.

use std::{fmt, sync::Arc};

use super::store::TokenStore;

/// How a [`Remote`](crate::mcp::Remote) signs in with OAuth, and where it keeps the tokens.
///
/// Most servers need only the store: Fellow finds the authorization server and registers itself
/// there. [`SignIn`](super::SignIn) shows the whole flow.
///
/// ```
/// use fellow::mcp::{MemoryTokenStore, OAuth, Remote};
///
/// let oauth = OAuth::new(MemoryTokenStore::new()).client_id("my-app").scopes(["issues:read"]);
/// let tracker = Remote::http("https://tracker.example.com/mcp").oauth(oauth);
/// ```
///
/// The server and its authorization server must use `https://`, unless they are on loopback.
#[derive(Clone)]
#[must_use = "give it to `Remote::oauth`"]
pub struct OAuth {
    pub(super) store: Arc<dyn TokenStore>,
    pub(super) client_name: String,
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<String>,
    pub(super) client_metadata_url: Option<String>,
    pub(super) issuer: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) allows_private_addresses: bool,
}

impl OAuth {
    /// Keeps one user's tokens in this store.
    pub fn new(store: impl TokenStore) -> Self {
        Self {
            store: Arc::new(store),
            client_name: "Fellow".to_owned(),
            client_id: None,
            client_secret: None,
            client_metadata_url: None,
            issuer: None,
            scopes: Vec::new(),
            allows_private_addresses: false,
        }
    }

    /// Sets the name under which Fellow registers, which the user sees when asked for consent. The
    /// default is `Fellow`.
    pub fn client_name(mut self, name: impl Into<String>) -> Self {
        self.client_name = name.into();
        self
    }

    /// Uses a client that you have registered at the authorization server yourself. Otherwise
    /// Fellow registers one at each sign-in.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.client_id = Some(id.into());
        self
    }

    /// Sets the secret that belongs to the [`client_id`](Self::client_id). It is never stored.
    pub fn client_secret(mut self, secret: impl Into<String>) -> Self {
        self.client_secret = Some(secret.into());
        self
    }

    /// Sets the `https://` URL at which you publish a *client ID metadata document*. An
    /// authorization server that takes such documents then needs no registration.
    pub fn client_metadata_url(mut self, url: impl Into<String>) -> Self {
        self.client_metadata_url = Some(url.into());
        self
    }

    /// Accepts only the authorization server with this `issuer`.
    ///
    /// Without it, the MCP server names one. A [`client_id`](Self::client_id) of your own is then
    /// bound to the one of its first sign-in.
    pub fn issuer(mut self, issuer: impl Into<String>) -> Self {
        self.issuer = Some(issuer.into());
        self
    }

    /// Asks for these scopes, in place of those that the server wants.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Whether signing in may reach hosts with private addresses, as inside a company. By default
    /// it may not, so that a server on the internet cannot direct requests into your network.
    pub fn allow_private_addresses(mut self, allow: bool) -> Self {
        self.allows_private_addresses = allow;
        self
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("client_id", &self.client_id)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
