//! A hub on loopback that serves one folder as the model `toy/model`.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use fellow::{Local, LocalBuilder};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::toy_model::ToyModel;

pub(crate) struct MockHub {
    url: String,
    cache: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Hangs up on every request.
    pub(crate) offline: bool,
    /// Hangs up after this many bytes of the next weights.
    pub(crate) cut_after: Option<usize>,
    pub(crate) ignores_ranges: bool,
    pub(crate) version: u32,
    /// The offset from which each request for weights asked.
    pub(crate) weight_requests: Vec<usize>,
}

impl MockHub {
    pub(crate) async fn serving(model: &ToyModel) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let folder = model.folder();
        let state = Arc::<Mutex<State>>::default();
        let hub = Self {
            url,
            cache: model.cache(),
            state: state.clone(),
        };
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let (file, offset) = read_request(&mut socket).await;
                let response = state.lock().unwrap().respond(folder.join(file), offset);
                let _ = socket.write_all(&response).await;
            }
        });
        hub
    }

    pub(crate) fn builder(&self) -> LocalBuilder {
        Local::builder()
            .model("toy/model")
            .hub_url(&self.url)
            .cache_dir(&self.cache)
    }

    pub(crate) fn client(&self) -> Local {
        self.builder().build().unwrap()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn respond(&mut self, path: PathBuf, offset: usize) -> Vec<u8> {
        if self.offline {
            return Vec::new();
        }
        let Ok(file) = std::fs::read(&path) else {
            return b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n".to_vec();
        };
        let size = file.len();
        let start = if self.ignores_ranges { 0 } else { offset };
        let status = match start {
            0 => "200 OK".to_owned(),
            _ => format!(
                "206 Partial Content\r\ncontent-range: bytes {start}-{}/{size}",
                size - 1
            ),
        };
        let length = size - start;
        let version = self.version;
        let mut sent = length;
        if path.extension().is_some_and(|kind| kind == "safetensors") {
            self.weight_requests.push(offset);
            sent = self.cut_after.take().unwrap_or(length);
        }
        let head = format!(
            "HTTP/1.1 {status}\r\ncontent-length: {length}\r\netag: \"{version}\"\r\n\
             connection: close\r\n\r\n"
        );
        [head.as_bytes(), &file[start..][..sent]].concat()
    }
}

/// The file that is asked for, and from which offset.
async fn read_request(socket: &mut TcpStream) -> (String, usize) {
    let mut file = "missing".to_owned();
    let mut offset = 0;
    let mut lines = BufReader::new(socket).lines();
    while let Some(line) = lines
        .next_line()
        .await
        .unwrap()
        .filter(|line| !line.is_empty())
    {
        if let Some(target) = line.strip_prefix("GET /toy/model/resolve/main/") {
            file = target.trim_end_matches(" HTTP/1.1").to_owned();
        } else if let Some(range) = line.strip_prefix("range: bytes=") {
            offset = range.trim_end_matches('-').parse().unwrap();
        }
    }
    (file, offset)
}
