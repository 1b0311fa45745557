//! An MCP server on loopback that says what a test tells it to, and keeps what it was sent.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::post,
};
use fellow::{Registry, mcp::Remote};
use serde_json::{Value, json};

use crate::Site;

pub(crate) struct Mock {
    pub(crate) site: Site,
    received: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Mock {
    /// `answer` gives a request's `result` or `error` member, or null to leave it unanswered. It
    /// may also give a `status`, or a `raw` body, in which `ID` is filled in, `as` a media type.
    pub(crate) async fn start(
        answer: impl Fn(&str, &Value) -> Value + Clone + Send + Sync + 'static,
    ) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = received.clone();
        let respond = async move |headers: HeaderMap, Json(message): Json<Value>| {
            log.lock().unwrap().push((headers, message.clone()));
            let Some(id) = message.get("id") else {
                return StatusCode::ACCEPTED.into_response();
            };
            let mut reply = answer(message["method"].as_str().unwrap(), &message["params"]);
            if reply.is_null() {
                std::future::pending::<()>().await;
            }
            if let Some(status) = reply["status"].as_u64() {
                let status = StatusCode::from_u16(status as u16).unwrap();
                return (status, reply["raw"].as_str().unwrap_or_default().to_owned())
                    .into_response();
            }
            if let (Some(raw), Some(media_type)) = (reply["raw"].as_str(), reply["as"].as_str()) {
                let body = raw.replace("ID", &id.to_string());
                return ([("content-type", media_type.to_owned())], body).into_response();
            }
            reply["jsonrpc"] = "2.0".into();
            reply["id"] = id.clone();
            Json(reply).into_response()
        };
        Self {
            site: Site::start(Router::new().route("/mcp", post(respond))).await,
            received,
        }
    }

    /// Lists these tools, two to a page. A call is answered with its argument `reply`.
    pub(crate) async fn of(tools: impl IntoIterator<Item = Value>) -> Self {
        let tools: Vec<_> = tools.into_iter().collect();
        Self::start(move |method, params| match method {
            "initialize" => greeting(),
            "tools/list" => {
                let start = params["cursor"]
                    .as_str()
                    .map_or(0, |at| at.parse().unwrap());
                let end = tools.len().min(start + 2);
                let mut page = json!({"result": {"tools": tools[start..end]}});
                if end < tools.len() {
                    page["result"]["nextCursor"] = end.to_string().into();
                }
                page
            }
            _ => params["arguments"]["reply"].clone(),
        })
        .await
    }

    pub(crate) fn remote(&self) -> Remote {
        Remote::http(&self.site.url)
    }

    pub(crate) async fn tools(&self) -> Registry {
        self.remote().connect(&Registry::new()).await.unwrap()
    }

    pub(crate) fn received(&self, method: &str) -> Vec<(HeaderMap, Value)> {
        let all = self.received.lock().unwrap();
        all.iter()
            .filter(|(_, message)| message["method"] == method)
            .cloned()
            .collect()
    }
}

pub(crate) fn greeting() -> Value {
    json!({"result": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "mock", "version": "1"},
    }})
}

pub(crate) fn tool(name: &str) -> Value {
    let properties = json!({"reply": {"type": "object"}, "count": {"type": "integer"}});
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

/// The arguments of a call that the mock answers with this text.
pub(crate) fn saying(text: &str) -> Value {
    json!({"reply": {"result": {"content": [{"type": "text", "text": text}]}}})
}
