//! An open connection to a server, and what its failures mean.

use std::borrow::Cow;

use rmcp::{
    RoleClient, ServiceError,
    model::{CallToolRequestParams, ClientCapabilities, ClientConfig, ProtocolVersion, Tool},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};
use serde_json::Value;

use super::{Address, child::LastWords, result};
use crate::{
    command::{CommandError, CommandOutput, Context},
    error::{Error, ErrorKind, cause_chain},
    mcp::identity,
    text::excerpt,
};

const MAX_PAGES: usize = 1_000;
const MAX_QUOTED: usize = 500;

pub(super) struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    label: String,
    last_words: Option<LastWords>,
}

/// Why a connection could not be opened.
enum Failure {
    /// The server answered, with an error.
    Refused(Error),
    Broken(Error),
}

impl Connection {
    pub(super) async fn open(address: &Address, label: String) -> Result<(Self, Vec<Tool>), Error> {
        // The handshake comes first, since old servers may exit on any other first message. Only
        // one that has dropped it, as revision 2026-07-28 allows, is asked the new way.
        let mut greeted = Self::greet(address, &label, ClientLifecycleMode::Initialize).await;
        if let Err(Failure::Refused(_)) = greeted {
            let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
            let discover = ClientLifecycleMode::Discover { preferred_versions };
            greeted = Self::greet(address, &label, discover).await.or(greeted);
        }
        let connection = greeted.map_err(|(Failure::Refused(e) | Failure::Broken(e))| e)?;
        let tools = connection.tools().await?;
        Ok((connection, tools))
    }

    async fn greet(
        address: &Address,
        label: &str,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, Failure> {
        let client = ClientConfig::new(ClientCapabilities::default(), identity())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (served, last_words) = match address {
            Address::Stdio(program) => {
                let (child, last_words) = program.start().map_err(|cause| {
                    let message = format!("cannot start {:?} as {label}: {cause}", program.path);
                    Failure::Broken(Error::setup(message))
                })?;
                (
                    client.serve_with_lifecycle(child, lifecycle).await,
                    Some(last_words),
                )
            }
            Address::Http(endpoint) => {
                let transport = endpoint.transport(label).map_err(Failure::Broken)?;
                (
                    client.serve_with_lifecycle(transport, lifecycle).await,
                    None,
                )
            }
        };
        let failed =
            |kind, why: &str| Error::new(kind, format!("cannot connect to {label}: {why}"));
        let error = match (served, last_words) {
            (Ok(service), last_words) => {
                return Ok(Self {
                    service,
                    label: label.to_owned(),
                    last_words,
                });
            }
            (Err(ClientInitializeError::JsonRpcError(refusal)), _) => {
                let why = excerpt(&refusal.message, MAX_QUOTED);
                return Err(Failure::Refused(failed(ErrorKind::Setup, &why)));
            }
            (
                Err(
                    ClientInitializeError::ConnectionClosed(_)
                    | ClientInitializeError::TransportError { .. },
                ),
                Some(last_words),
            ) => match last_words.read().await {
                Some(words) => failed(ErrorKind::Setup, &format!("it ended at once, and {words}")),
                None => failed(ErrorKind::Setup, "it ended at once"),
            },
            (Err(error), _) if error.is_authorization_required() => failed(
                ErrorKind::Authentication,
                "it wants a valid `Authorization` header",
            ),
            (Err(ClientInitializeError::TransportError { error, .. }), _) => {
                failed(ErrorKind::Network, &transport_cause(error))
            }
            (Err(error), _) => failed(
                ErrorKind::BadReply,
                &excerpt(&error.to_string(), MAX_QUOTED),
            ),
        };
        Err(Failure::Broken(error))
    }

    async fn tools(&self) -> Result<Vec<Tool>, Error> {
        let label = &self.label;
        if self
            .service
            .peer_info()
            .is_some_and(|server| server.capabilities.tools.is_none())
        {
            return Err(Error::setup(format!("{label} offers no tools")));
        }
        let (kind, why) = match self.service.list_all_tools_with_max_pages(MAX_PAGES).await {
            Ok(list) => return Ok(list.items),
            Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                (ErrorKind::Network, self.cause(error).await)
            }
            Err(error) => (ErrorKind::BadReply, self.cause(error).await),
        };
        Err(Error::new(
            kind,
            format!("{label} did not list its tools: {why}"),
        ))
    }

    /// rmcp tells the server when a request is dropped, which covers timeouts and cancellation.
    pub(super) async fn call(
        &self,
        tool: Cow<'static, str>,
        arguments: Value,
        context: &Context,
    ) -> Result<CommandOutput, CommandError> {
        let label = &self.label;
        let mut request = CallToolRequestParams::new(tool);
        request.arguments = serde_json::from_value(arguments)?;
        let calling = context
            .token()
            .run_until_cancelled(self.service.call_tool(request));
        let error = match calling.await {
            Some(Ok(result)) => return Ok(result::output(result)),
            Some(Err(error)) => error,
            None => {
                return Err(CommandError::new(
                    "cancelled: the call's outcome is unknown",
                ));
            }
        };
        let message = match &error {
            ServiceError::McpError(error) => {
                format!("the call to {label} failed: {}", error.message)
            }
            ServiceError::ResponseTooLarge { max_line_length } => {
                format!("{label} sent a result of more than {max_line_length} bytes")
            }
            ServiceError::TransportClosed | ServiceError::TransportSend(_) => {
                format!("the connection to {label} failed, so the call's outcome is unknown")
            }
            _ => format!("{label} sent no usable result, so the call's outcome is unknown"),
        };
        Err(CommandError::new(message).with_source(self.cause(error).await))
    }

    /// What the operator is told, and the model is not.
    async fn cause(&self, error: ServiceError) -> String {
        let cause = match error {
            ServiceError::TransportSend(error) => transport_cause(error),
            ServiceError::TransportClosed => "the connection is closed".to_owned(),
            error => return excerpt(&error.to_string(), MAX_QUOTED).into_owned(),
        };
        let Some(last_words) = &self.last_words else {
            return cause;
        };
        last_words
            .read()
            .await
            .into_iter()
            .fold(cause, |cause, words| format!("{cause}; {words}"))
    }
}

/// The cause without rmcp's type names, and without the URL, which may hold a key.
fn transport_cause(error: DynamicTransportError) -> String {
    let cause = match error
        .error
        .downcast::<StreamableHttpError<reqwest::Error>>()
        .map(|e| *e)
    {
        Ok(StreamableHttpError::Client(error)) => cause_chain(&error.without_url()),
        Ok(error) => cause_chain(&error),
        Err(error) => cause_chain(&*error),
    };
    excerpt(&cause, MAX_QUOTED).into_owned()
}
