//! A load balancer that takes each request to the next replica, and serves a built page.

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{Method, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::stream;
use tokio::net::TcpListener;

pub(crate) struct Proxy {
    pub(crate) url: String,
    pub(crate) replicas: Mutex<Vec<String>>,
    /// Whether the next POST reaches its replica, and its response is then lost.
    pub(crate) loses_a_response: AtomicBool,
    turn: AtomicUsize,
    page: Option<PathBuf>,
    client: reqwest::Client,
}

impl Proxy {
    /// With a folder, only the requests under `/api` go to the replicas.
    pub(crate) async fn start(page: Option<PathBuf>) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let proxy = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            replicas: Mutex::default(),
            loses_a_response: AtomicBool::new(false),
            turn: AtomicUsize::new(0),
            page,
            client: client.build().unwrap(),
        });
        let routes = Router::new().fallback(forward).with_state(proxy.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        proxy
    }
}

async fn forward(
    State(proxy): State<Arc<Proxy>>,
    request: Request,
) -> Result<Response, StatusCode> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    if let Some(folder) = proxy.page.as_ref().filter(|_| !path.starts_with("/api")) {
        let (file, content_type) = match path.strip_prefix("/assets/") {
            Some(name) if name.ends_with(".js") => (&path[1..], "text/javascript"),
            Some(_) => (&path[1..], "text/css"),
            None => ("index.html", "text/html"),
        };
        let bytes = fs::read(folder.join(file)).map_err(|_| StatusCode::NOT_FOUND)?;
        return Ok(([(CONTENT_TYPE, content_type)], bytes).into_response());
    }

    let replicas = proxy.replicas.lock().unwrap().clone();
    let replica = &replicas[proxy.turn.fetch_add(1, SeqCst) % replicas.len()];
    let is_lost = head.method == Method::POST && proxy.loses_a_response.swap(false, SeqCst);
    let body = to_bytes(body, usize::MAX)
        .await
        .map_err(|_| StatusCode::BAD_REQUEST)?;
    let request = proxy
        .client
        .request(head.method, format!("{replica}{}", head.uri));
    let response = request.headers(head.headers).body(body).send().await;
    let response = response
        .ok()
        .filter(|_| !is_lost)
        .ok_or(StatusCode::BAD_GATEWAY)?;
    let status = response.status();
    let headers = response.headers().clone();
    let pieces = stream::try_unfold(response, async |mut response| {
        let piece = response.chunk().await?;
        Ok::<_, reqwest::Error>(piece.map(|piece| (piece, response)))
    });
    Ok((status, headers, Body::from_stream(pieces)).into_response())
}
