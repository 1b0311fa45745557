//! A model on loopback that checks that its clients really do the work.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};

use crate::{chat, native, task::Payload};

pub struct Model {
    port: u16,
    traffic: Arc<Traffic>,
}

/// The right requests that have come so far.
#[derive(Default)]
struct Traffic {
    requests: AtomicUsize,
    body_bytes: AtomicUsize,
}

impl Model {
    pub async fn start() -> Result<Self> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let port = socket.local_addr()?.port();
        let traffic = Arc::default();
        let listener = socket
            .listen(4096)?
            .tap_io(|stream| drop(stream.set_nodelay(true)));
        let routes = Router::new().route("/{latency}/{*route}", post(respond));
        let routes = routes
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&traffic));
        tokio::spawn(async { axum::serve(listener, routes).await });
        Ok(Self { port, traffic })
    }

    pub fn url(&self, latency: Duration) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, latency.as_millis())
    }

    /// How many right requests have come.
    pub fn requests(&self) -> usize {
        self.traffic.requests.load(Relaxed)
    }

    /// The size of their bodies.
    pub fn body_bytes(&self) -> usize {
        self.traffic.body_bytes.load(Relaxed)
    }
}

async fn respond(
    State(traffic): State<Arc<Traffic>>,
    Path((latency, route)): Path<(u64, String)>,
    body: Bytes,
) -> Response {
    let payload = match route.as_str() {
        "chat/completions" => chat::completions(&body),
        "v1/messages" => native::messages(&body).map(Payload::Events),
        _ => native::generate(&body).map(Payload::Events),
    };
    let payload = match payload {
        Ok(payload) => payload,
        Err(fault) => return (StatusCode::BAD_REQUEST, format!("{fault:#}")).into_response(),
    };
    if latency > 0 {
        tokio::time::sleep(Duration::from_millis(latency)).await;
    }
    traffic.requests.fetch_add(1, Relaxed);
    traffic.body_bytes.fetch_add(body.len(), Relaxed);
    let (content_type, body) = match payload {
        Payload::Whole(json) => ("application/json", Body::from(json)),
        Payload::Events(events) => {
            let chunks = futures_util::stream::iter(events.into_iter().map(Ok::<_, Infallible>));
            ("text/event-stream", Body::from_stream(chunks))
        }
    };
    ([(header::CONTENT_TYPE, content_type)], body).into_response()
}
