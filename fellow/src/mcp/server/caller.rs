//! Who sent an HTTP request, so that only the user who was asked a question can answer it.

use http::request::Parts;

use crate::ContextBuilder;

/// A header whose name has one of these in it may say who a user is, as `x-api-key` does.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    "account", "auth", "client-cert", "cookie", "email", "key", "principal", "secret", "tenant", "token", "user",
];
/// A header whose name has one of these in it differs between the requests of one user.
#[rustfmt::skip]
const PER_REQUEST: &[&str] = &[
    "accept", "baggage", "cf-ray", "connection", "content-", "correlation", "dpop", "idempotency", "mcp-",
    "request-id", "request-start", "trace", "transfer-encoding", "x-amz-cf-id", "x-b3-", "x-datadog-",
    "x-envoy-", "x-forwarded-for", "x-forwarded-port", "x-vercel-id",
];

/// The user behind an HTTP request, as the host's middleware knows them.
///
/// Only the user who was asked for an approval can give it. Without a `Caller` among a request's
/// extensions, that is whoever sends the same credentials, so a token that is renewed meanwhile, or a
/// proxy's header that changes with each request, would make the answer a stranger's.
///
/// ```
/// # let mut request = axum::http::Request::new(());
/// request.extensions_mut().insert(fellow::mcp::Caller::new("user-1815"));
/// ```
///
/// Without a `Caller`, Fellow compares the URL and the headers whose names suggest credentials,
/// such as `Authorization`, `Cookie` and `X-Api-Key`. If the request has a context of its own, it
/// compares every header except those that are known to change with each request, such as
/// `traceparent`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller(String);

impl Caller {
    /// A user, by any id that no other has.
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }
}

/// Two requests are from the same user if these are equal.
#[derive(Clone, PartialEq)]
pub(super) enum Sender {
    /// The one client on stdio.
    Local,
    Named(Caller),
    Credentials {
        uri: String,
        headers: Vec<(String, Vec<u8>)>,
    },
}

impl Sender {
    pub(super) fn of(request: &Parts) -> Self {
        if let Some(caller) = request.extensions.get::<Caller>() {
            return Self::Named(caller.clone());
        }
        // Middleware that gives each user a context may have told them apart by any header.
        let has_own_context = request.extensions.get::<ContextBuilder>().is_some();
        let identifies = |name: &str| {
            let has_any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
            !has_any(PER_REQUEST) && (has_own_context || has_any(CREDENTIALS))
        };
        let mut headers: Vec<_> = (request.headers.iter())
            .filter(|(name, _)| identifies(name.as_str()))
            .map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()))
            .collect();
        headers.sort();
        let uri = request.uri.to_string();
        Self::Credentials { uri, headers }
    }
}
