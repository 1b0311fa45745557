//! An MCP server on loopback that wants OAuth, with its authorization server.
//!
//! Its user consents at once. A refresh token works once, and a second use ends the sign-in.

#![allow(dead_code, reason = "each test binary that has this uses a part")]

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::RwLock, task::JoinHandle};

type Parameters = HashMap<String, String>;

/// The tool `read` needs the scope `read`, and the tool `write` the scope `write`.
pub(crate) struct Authority {
    /// The MCP server's URL.
    pub(crate) url: String,
    shared: Arc<Shared>,
    task: JoinHandle<std::io::Result<()>>,
}

struct Shared {
    origin: String,
    books: Mutex<Books>,
    token_gate: RwLock<()>,
}

/// What the servers have seen, and how they are to behave.
#[derive(Default)]
pub(crate) struct Books {
    pub(crate) registrations: Vec<Value>,
    pub(crate) consents: Vec<Parameters>,
    pub(crate) token_requests: Vec<Parameters>,
    /// The tools that have run.
    pub(crate) calls: Vec<String>,
    /// The one access token that works, and the one refresh token.
    pub(crate) access_token: Option<String>,
    pub(crate) refresh_token: Option<String>,
    pub(crate) expires_in: Option<u64>,
    pub(crate) is_token_endpoint_down: bool,
    /// Replaces members of the authorization server's metadata.
    pub(crate) metadata: serde_json::Map<String, Value>,
    /// The path of the issuer that the MCP server names.
    pub(crate) tenant: String,
    scope: String,
}

impl Authority {
    pub(crate) const REGISTERED_SECRET: &str = "secret-from-registering";

    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let books = Books {
            tenant: "one".to_owned(),
            ..Books::default()
        };
        let shared = Arc::new(Shared {
            origin: origin.clone(),
            books: Mutex::new(books),
            token_gate: RwLock::default(),
        });
        let app = Router::new()
            .route("/mcp", post(mcp))
            .route("/keyed/{key}", post(mcp))
            .route("/resource", get(resource))
            .route(
                "/.well-known/oauth-authorization-server/{tenant}",
                get(metadata),
            )
            .route("/register", post(register))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .with_state(shared.clone());
        Self {
            url: format!("{origin}/mcp"),
            shared,
            task: tokio::spawn(axum::serve(listener, app).into_future()),
        }
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.shared.books()
    }

    /// The token endpoint does its work, but keeps its answers back for as long as this lives.
    pub(crate) async fn delay_tokens(&self) -> impl Drop {
        self.shared.token_gate.write().await
    }
}

impl Drop for Authority {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Opens a sign-in page on loopback, and gives the URL to which it sends the browser back.
pub(crate) async fn consent(page: &str) -> String {
    let browser = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none());
    let response = browser.build().unwrap().get(page).send().await.unwrap();
    response.headers()["location"].to_str().unwrap().to_owned()
}

impl Shared {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    fn issuer(&self) -> String {
        format!("{}/{}", self.origin, self.books().tenant)
    }
}

async fn mcp(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    let refusal = |status, details: &str| {
        let metadata = format!("{}/resource", shared.origin);
        let challenge = format!(r#"Bearer resource_metadata="{metadata}", {details}"#);
        (status, [("www-authenticate", challenge)]).into_response()
    };
    let mut books = shared.books();
    let sent = headers.get("authorization");
    let sent = sent.and_then(|value| value.to_str().unwrap().strip_prefix("Bearer "));
    if sent.is_none() || sent != books.access_token.as_deref() {
        return refusal(StatusCode::UNAUTHORIZED, r#"scope="read""#);
    }
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let result = match message["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "guarded", "version": "1"},
            "instructions": "Read before you write.",
        }),
        "tools/list" => json!({"tools": [tool("read"), tool("write")]}),
        "tools/call" => {
            let name = message["params"]["name"].as_str().unwrap();
            if !books.scope.split(' ').any(|scope| scope == name) {
                let details = format!(r#"error="insufficient_scope", scope="{name}""#);
                return refusal(StatusCode::FORBIDDEN, &details);
            }
            books.calls.push(name.to_owned());
            json!({"content": [{"type": "text", "text": "done"}]})
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).into_response()
}

async fn resource(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let resource = format!("{}/mcp", shared.origin);
    Json(json!({"resource": resource, "authorization_servers": [shared.issuer()]}))
}

async fn metadata(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let at = |path| format!("{}/{path}", shared.origin);
    let mut metadata = json!({
        "issuer": shared.issuer(),
        "authorization_endpoint": at("authorize"),
        "token_endpoint": at("token"),
        "registration_endpoint": at("register"),
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
    });
    let changes = shared.books().metadata.clone();
    metadata.as_object_mut().unwrap().extend(changes);
    Json(metadata)
}

async fn register(State(shared): State<Arc<Shared>>, Json(client): Json<Value>) -> Json<Value> {
    shared.books().registrations.push(client.clone());
    Json(json!({
        "client_id": "registered",
        "client_secret": Authority::REGISTERED_SECRET,
        "redirect_uris": client["redirect_uris"],
    }))
}

async fn authorize(State(shared): State<Arc<Shared>>, Query(asked): Query<Parameters>) -> Redirect {
    let mut books = shared.books();
    books.consents.push(asked.clone());
    let code = books.consents.len().to_string();
    let answer = [("code", &code), ("state", &asked["state"])];
    let back = Url::parse_with_params(&asked["redirect_uri"], answer).unwrap();
    Redirect::to(back.as_str())
}

async fn token(State(shared): State<Arc<Shared>>, Form(asked): Form<Parameters>) -> Response {
    let response = shared.books().issue(asked);
    let _open = shared.token_gate.read().await;
    response
}

impl Books {
    fn issue(&mut self, asked: Parameters) -> Response {
        self.token_requests.push(asked.clone());
        if self.is_token_endpoint_down {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        if let Some(code) = asked.get("code") {
            let consent = &self.consents[code.parse::<usize>().unwrap() - 1];
            self.scope = consent.get("scope").cloned().unwrap_or_default();
        } else if self.refresh_token.take().as_ref() != Some(&asked["refresh_token"]) {
            self.access_token = None;
            let error = Json(json!({"error": "invalid_grant"}));
            return (StatusCode::BAD_REQUEST, error).into_response();
        }
        let number = self.token_requests.len();
        self.access_token = Some(format!("access-token-{number}"));
        self.refresh_token = Some(format!("refresh-token-{number}"));
        let tokens = json!({
            "token_type": "Bearer",
            "access_token": self.access_token,
            "refresh_token": self.refresh_token,
            "expires_in": self.expires_in,
        });
        Json(tokens).into_response()
    }
}
