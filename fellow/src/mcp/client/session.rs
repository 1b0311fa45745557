//! One connection to a server, from its handshake to its end, and what its failures mean.

use std::collections::HashSet;

use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig,
        PaginatedRequestParams, ProtocolVersion,
    },
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::DynamicTransportError,
};
use tokio_util::sync::CancellationToken;

use super::{
    address::Address,
    child::LastWords,
    http::{self, HttpError},
    incoming::UNREADABLE,
    listing::Listing,
    progress::Listeners,
};
use crate::{
    Context,
    error::{Error, ErrorKind, cause_chain},
    mcp::identity::identity,
    text::excerpt,
};

const MAX_PAGES: usize = 1_000;
const MAX_QUOTED: usize = 500;

pub(super) struct Session {
    service: RunningService<RoleClient, ClientConfig>,
    last_words: Option<LastWords>,
    ended: CancellationToken,
    listeners: Listeners,
}

/// Why a session could not be opened.
enum Failure {
    /// The server answered, with an error.
    Refused(Error),
    Broken(Error),
}

impl Session {
    pub(super) async fn open(
        address: &Address,
        label: &str,
        shakes_hands: bool,
    ) -> Result<(Self, Listing), Error> {
        let greeted = if shakes_hands {
            Self::greet_either_way(address, label).await
        } else {
            Self::discover(address, label).await
        };
        let session = greeted.map_err(|(Failure::Refused(e) | Failure::Broken(e))| e)?;
        let listing = session.list(label).await?;
        Ok((session, listing))
    }

    /// The handshake comes first, since old servers may exit on any other first message. Only one
    /// that has dropped it, as revision 2026-07-28 allows, is asked the new way.
    async fn greet_either_way(address: &Address, label: &str) -> Result<Self, Failure> {
        let greeted = Self::greet(address, label, ClientLifecycleMode::Initialize).await;
        let Err(Failure::Refused(_)) = greeted else {
            return greeted;
        };
        match Self::discover(address, label).await {
            Err(Failure::Broken(error)) if error.kind() == ErrorKind::Authentication => {
                Err(Failure::Broken(error))
            }
            discovered => discovered.or(greeted),
        }
    }

    async fn discover(address: &Address, label: &str) -> Result<Self, Failure> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let lifecycle = ClientLifecycleMode::Discover { preferred_versions };
        Self::greet(address, label, lifecycle).await
    }

    async fn greet(
        address: &Address,
        label: &str,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, Failure> {
        let client = ClientConfig::new(ClientCapabilities::default(), identity())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let listeners = Listeners::default();
        let mut last_words = None;
        let mut ended = CancellationToken::new();
        let served = match address {
            Address::Stdio(program) => {
                let child = program.start().map_err(|cause| {
                    let message = format!("cannot start {:?} as {label}: {cause}", program.path);
                    Failure::Broken(Error::setup(message))
                })?;
                last_words = Some(child.last_words.clone());
                ended = child.ended.clone();
                client
                    .serve_with_lifecycle(listeners.watch(child), lifecycle)
                    .await
            }
            Address::Http(endpoint) => {
                let transport = endpoint.transport(label).map_err(Failure::Broken)?;
                client
                    .serve_with_lifecycle(listeners.watch(transport), lifecycle)
                    .await
            }
        };
        match served {
            Ok(service) => Ok(Self {
                service,
                last_words,
                ended,
                listeners,
            }),
            Err(error) => Err(greeting_failure(error, last_words, label).await),
        }
    }

    async fn list(&self, label: &str) -> Result<Listing, Error> {
        let server = self.service.peer_info();
        if server
            .as_ref()
            .is_some_and(|server| server.capabilities.tools.is_none())
        {
            return Err(Error::setup(format!("{label} offers no tools")));
        }
        let mut listing = Listing {
            instructions: server.and_then(|server| server.instructions.clone()),
            ..Listing::default()
        };
        let mut cursors = HashSet::new();
        let mut cursor: Option<String> = None;
        for _ in 0..MAX_PAGES {
            let request = PaginatedRequestParams::default().with_cursor(cursor.clone());
            let page = match self.service.list_tools(Some(request)).await {
                Ok(page) => page,
                // Some servers write an empty cursor where they mean none.
                Err(ServiceError::McpError(_)) if cursor.as_deref() == Some("") => {
                    return Ok(listing);
                }
                Err(error) => return Err(self.listing_failure(error, label).await),
            };
            match listing.add(page) {
                Some(next) if cursors.insert(next.clone()) => cursor = Some(next),
                _ => return Ok(listing),
            }
        }
        let endless = format!("{label} did not list its tools within {MAX_PAGES} pages");
        Err(Error::new(ErrorKind::BadReply, endless))
    }

    async fn listing_failure(&self, error: ServiceError, label: &str) -> Error {
        let kind = match (&error, why_turned_away(&error)) {
            (_, Some(why)) => why.kind(),
            (ServiceError::TransportClosed | ServiceError::TransportSend(_), _) => {
                ErrorKind::Network
            }
            _ => ErrorKind::BadReply,
        };
        let why = self.cause(error).await;
        Error::new(kind, format!("{label} did not list its tools: {why}"))
    }

    pub(super) async fn call(
        &self,
        mut request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResult, ServiceError> {
        let _listening = self.listeners.listen(&mut request, context);
        self.service.call_tool(request).await
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.is_cancelled() || self.service.is_transport_closed()
    }

    /// Makes it count as ended.
    pub(super) fn give_up(&self) {
        self.ended.cancel();
    }

    /// What the operator is told, and the model is not.
    pub(super) async fn cause(&self, error: ServiceError) -> String {
        let cause = match error {
            ServiceError::TransportSend(error) => transport_cause(error),
            ServiceError::TransportClosed => "the connection is closed".to_owned(),
            ServiceError::McpError(error) if error.code == UNREADABLE => {
                return error.message.into();
            }
            error => return excerpt(&error.to_string(), MAX_QUOTED).into_owned(),
        };
        if let Some(last_words) = &self.last_words
            && let Some(words) = last_words.read().await
        {
            return format!("{cause}; {words}");
        }
        cause
    }
}

async fn greeting_failure(
    error: ClientInitializeError,
    last_words: Option<LastWords>,
    label: &str,
) -> Failure {
    use ClientInitializeError::{ConnectionClosed, JsonRpcError, TransportError};
    let failed = |kind, why: &str| Error::new(kind, format!("cannot connect to {label}: {why}"));
    Failure::Broken(match (error, last_words) {
        (JsonRpcError(error), _) if error.code == UNREADABLE => {
            failed(ErrorKind::BadReply, &error.message)
        }
        (JsonRpcError(refusal), _) => {
            let why = excerpt(&refusal.message, MAX_QUOTED);
            return Failure::Refused(failed(ErrorKind::Setup, &why));
        }
        (ConnectionClosed(_) | TransportError { .. }, Some(last_words)) => {
            match last_words.read().await {
                Some(words) => failed(ErrorKind::Setup, &format!("it ended at once, and {words}")),
                None => failed(ErrorKind::Setup, "it ended at once"),
            }
        }
        (TransportError { error, .. }, None) => match refused_entry(&error) {
            Some(why) if why.kind() == ErrorKind::BadRequest => {
                return Failure::Refused(failed(why.kind(), &reason(why)));
            }
            Some(why) => failed(why.kind(), &reason(why)),
            None => failed(ErrorKind::Network, &transport_cause(error)),
        },
        (error, _) => failed(
            ErrorKind::BadReply,
            &excerpt(&error.to_string(), MAX_QUOTED),
        ),
    })
}

/// Why a request was not sent or not let in, if it is known that the server has not acted on it.
pub(super) fn why_turned_away(error: &ServiceError) -> Option<&Error> {
    match error {
        ServiceError::TransportSend(error) => refused_entry(error),
        _ => None,
    }
}

/// Whether no connection could be made, so that nothing was sent.
pub(super) fn is_unreachable(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(error) = error else {
        return false;
    };
    matches!(error.error.downcast_ref(), Some(HttpError::Client(cause)) if cause.is_connect())
}

fn refused_entry(error: &DynamicTransportError) -> Option<&Error> {
    http::why_turned_away(error.error.downcast_ref()?)
}

/// An error's message and causes without the heading of its kind, to be quoted in another.
pub(super) fn reason(error: &Error) -> String {
    match std::error::Error::source(error) {
        Some(cause) => format!("{}: {}", error.message(), cause_chain(cause)),
        None => error.message().to_owned(),
    }
}

/// The cause without rmcp's type names, and without the URL, which may hold a key.
fn transport_cause(error: DynamicTransportError) -> String {
    if let Some(why) = refused_entry(&error) {
        return reason(why);
    }
    let cause = match error.error.downcast::<HttpError>().map(|error| *error) {
        Ok(HttpError::Client(error)) => cause_chain(&error.without_url()),
        Ok(error) => cause_chain(&error),
        Err(error) => cause_chain(&*error),
    };
    excerpt(&cause, MAX_QUOTED).into_owned()
}
