//! A sign-in, from the page that the user opens to the tokens.

use std::fmt;

use reqwest::Url;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    OAuthClientConfig,
};
use serde_json::Value;

use super::{
    account::{Account, quoted},
    record::{Client, Record, Tokens},
};
use crate::{
    error::Error,
    mcp::{client::bearer::unauthorized, loopback::is_loopback},
};

/// A sign-in that waits for the user's consent.
///
/// Send the user to [`url`](Self::url). Their browser comes back to your redirect URI, and you give
/// that request's URL to [`finish`](Self::finish), in this same process.
///
/// ```no_run
/// use fellow::{Registry, mcp::{MemoryTokenStore, OAuth, Remote}};
///
/// # async fn next_request_on_port(_: u16) -> String { String::new() }
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let wiki = Remote::http("https://wiki.example.com/mcp").oauth(OAuth::new(MemoryTokenStore::new()));
/// let sign_in = wiki.sign_in("http://127.0.0.1:8976/callback").await?;
/// println!("Open {}", sign_in.url());
/// sign_in.finish(&next_request_on_port(8976).await).await?;
/// let tools = wiki.connect(&Registry::new()).await?;
/// # Ok(()) }
/// ```
#[must_use = "the user is not signed in until it is finished"]
pub struct SignIn {
    account: Account,
    session: AuthorizationSession,
    redirect_uri: Url,
    state: String,
    client: Client,
    scopes: Vec<String>,
}

impl SignIn {
    pub(in crate::mcp::client) async fn start(
        account: Account,
        redirect_uri: &str,
    ) -> Result<Self, Error> {
        let settings = &account.settings;
        if settings.client_secret.is_some() && settings.client_id.is_none() {
            return Err(Error::setup("a `client_secret` needs its `client_id`"));
        }
        let redirect_url = Url::parse(redirect_uri).map_err(|_| {
            Error::setup("the redirect URI must be a whole URL, such as http://127.0.0.1:8976/back")
        })?;
        let mut record = account.load().await?;
        let (mut manager, metadata) = account.discover(record.challenge.as_deref()).await?;
        let scopes = if settings.scopes.is_empty() {
            record.add_scopes(manager.select_initial_scopes(&[]).await);
            record.scopes.clone()
        } else {
            settings.scopes.clone()
        };

        let mut request = AuthorizationRequest::new(redirect_uri)
            .with_initial_scope_selection()
            .with_scopes(&scopes)
            .with_application_type(application_type(&redirect_url));
        let client = identify(&account, &record, &mut manager, &metadata, &mut request).await?;
        let session = AuthorizationSession::new(manager, request).await;
        let session =
            session.map_err(|(_, cause)| account.failure("cannot ask for consent", &cause))?;
        let page = Url::parse(session.get_authorization_url()).ok();
        let state = page.and_then(|page| parameter(&page, "state"));
        Ok(Self {
            state: state.ok_or_else(|| unauthorized("cannot make the URL of the sign-in page"))?,
            redirect_uri: redirect_url,
            account,
            session,
            client,
            scopes,
        })
    }

    /// The page on which the user signs in. It is `https://`, or `http://` on this machine.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// The random value that the browser brings back in the parameter `state`. A web service finds
    /// the right sign-in by it, among those that the same user has begun.
    pub fn state(&self) -> &str {
        &self.state
    }

    /// Trades the code in the browser's request for tokens, and saves them.
    ///
    /// `redirected_to` is that request's URL, or just its path and query. One that does not belong
    /// to this sign-in is an error, and the right one can still follow.
    pub async fn finish(&self, redirected_to: &str) -> Result<(), Error> {
        let url = self.redirect_uri.join(redirected_to.trim()).ok();
        let url = url.filter(|url| parameter(url, "state").as_ref() == Some(&self.state));
        let url = url.ok_or_else(|| unauthorized("that URL does not belong to this sign-in"))?;
        if let Some(error) = parameter(&url, "error") {
            let description = parameter(&url, "error_description").unwrap_or_default();
            let why = quoted(format!("{error} {description}").trim());
            return Err(unauthorized(format!("the sign-in was refused: {why}")));
        }
        let response = self.session.handle_callback_url(url.as_str()).await;
        let response =
            response.map_err(|cause| self.account.failure("cannot finish the sign-in", &cause))?;
        let signed_in = |record: &mut Record| {
            record.client = Some(self.client.clone());
            record.tokens = Some(Tokens::received(&response));
            record.scopes.clone_from(&self.scopes);
        };
        self.account.change(signed_in).await
    }
}

/// Decides which client Fellow is, in the order that MCP prescribes, and puts it into the request.
async fn identify(
    account: &Account,
    record: &Record,
    manager: &mut AuthorizationManager,
    metadata: &AuthorizationMetadata,
    request: &mut AuthorizationRequest,
) -> Result<Client, Error> {
    let settings = &account.settings;
    let issuer = metadata.issuer.as_ref().unwrap_or(&metadata.token_endpoint);
    let client = |id: &String, secret| Client {
        id: id.clone(),
        secret,
        issuer: issuer.clone(),
    };
    let takes_documents = (metadata.additional_fields).get("client_id_metadata_document_supported");
    let client = match (&settings.client_id, &settings.client_metadata_url) {
        (Some(id), _) => {
            if let Some(earlier) = &record.client
                && (earlier.id == *id && earlier.issuer != *issuer && settings.issuer.is_none())
            {
                return Err(unauthorized(format!(
                    "the `client_id` belongs to {:?}, but the server now names {:?}; if that is \
                     right, sign out first",
                    quoted(&earlier.issuer),
                    quoted(issuer),
                )));
            }
            client(id, None)
        }
        (None, Some(url)) if takes_documents == Some(&Value::Bool(true)) => {
            request.client_metadata_url = Some(url.clone());
            return Ok(client(url, None));
        }
        _ if metadata.registration_endpoint.is_none() => {
            return Err(Error::setup(
                "its authorization server does not let clients register themselves: register one \
                 there, and set its `client_id`",
            ));
        }
        _ => {
            let registered = register(account, manager, request).await?;
            client(&registered.client_id, registered.client_secret)
        }
    };
    request.client_secret = account.secret_of(&client);
    request.client_id = Some(client.id.clone());
    Ok(client)
}

/// rmcp's session could register by itself, but would keep the secret that a refresh needs.
async fn register(
    account: &Account,
    manager: &mut AuthorizationManager,
    request: &AuthorizationRequest,
) -> Result<OAuthClientConfig, Error> {
    let failed = |cause| account.failure("cannot register at its authorization server", &cause);
    // A manager learns the type of the application only from a client, so it gets one without an id.
    let mut unregistered = OAuthClientConfig::new("", &request.redirect_uri);
    unregistered.application_type = request.application_type.clone();
    manager.configure_client(unregistered).map_err(failed)?;
    let scopes: Vec<_> = request.scopes.iter().map(String::as_str).collect();
    let name = &account.settings.client_name;
    let registering = manager.register_client(name, &request.redirect_uri, &scopes);
    registering.await.map_err(failed)
}

/// OpenID providers let a native application redirect only to this machine or to a scheme of its own.
fn application_type(redirect_uri: &Url) -> &'static str {
    if redirect_uri.scheme() == "https" && !is_loopback(redirect_uri) {
        "web"
    } else {
        "native"
    }
}

/// The last value wins, since the one that Fellow adds follows any that the server's URL has.
fn parameter(url: &Url, name: &str) -> Option<String> {
    let values = url.query_pairs().filter(|(key, _)| key == name);
    values.last().map(|(_, value)| value.into_owned())
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn").finish_non_exhaustive()
    }
}
