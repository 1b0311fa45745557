//! A hub on loopback that serves one folder as the model `toy/model`.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use fellow::{Local, LocalBuilder};
use sha2::Digest;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::toy_model::ToyModel;

pub(crate) struct MockHub {
    pub(crate) url: String,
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
    /// Names this commit, and the hash of each file.
    pub(crate) commit: Option<&'static str>,
    /// Changes the last byte of the file of this name on its way.
    pub(crate) damages: Option<&'static str>,
    /// Sends a request for weights on to this URL, until it has been moved twice.
    pub(crate) redirects_to: Option<String>,
    pub(crate) requests: Vec<Asked>,
}

#[derive(Clone, Default)]
pub(crate) struct Asked {
    pub(crate) revision: String,
    pub(crate) file: String,
    pub(crate) token: Option<String>,
    offset: usize,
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
                let asked = read_request(&mut socket).await;
                let response = state
                    .lock()
                    .unwrap()
                    .respond(folder.join(&asked.file), asked);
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
    fn respond(&mut self, path: PathBuf, asked: Asked) -> Vec<u8> {
        let offset = asked.offset;
        self.requests.push(asked.clone());
        if self.offline {
            return Vec::new();
        }
        let Ok(mut file) = std::fs::read(&path) else {
            return b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n".to_vec();
        };
        let mut hub_headers = String::new();
        if let Some(commit) = self.commit {
            hub_headers = format!(
                "x-repo-commit: {commit}\r\nx-linked-etag: \"{}\"\r\n",
                hash_of(&asked.file, &file)
            );
        }
        if let Some(url) = &self.redirects_to
            && asked.file.ends_with(".safetensors")
            && asked.revision != "moved-twice"
        {
            let revision = if asked.revision == "moved" {
                "moved-twice"
            } else {
                "moved"
            };
            let location = format!("{url}/toy/model/resolve/{revision}/{}", asked.file);
            return format!("HTTP/1.1 302 Found\r\nlocation: {location}\r\n{hub_headers}connection: close\r\n\r\n").into();
        }
        if self.damages == Some(&asked.file) {
            *file.last_mut().unwrap() ^= 1;
        }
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
             {hub_headers}connection: close\r\n\r\n"
        );
        [head.as_bytes(), &file[start..][..sent]].concat()
    }
}

/// As at the real hub, weights have their SHA-256, and other files their hash in Git.
fn hash_of(name: &str, bytes: &[u8]) -> String {
    let hash = if name.ends_with(".safetensors") {
        sha2::Sha256::digest(bytes).to_vec()
    } else {
        sha1::Sha1::digest([format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat()).to_vec()
    };
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

async fn read_request(socket: &mut TcpStream) -> Asked {
    let mut asked = Asked {
        file: "missing".to_owned(),
        ..Asked::default()
    };
    let mut lines = BufReader::new(socket).lines();
    while let Some(line) = lines
        .next_line()
        .await
        .unwrap()
        .filter(|line| !line.is_empty())
    {
        if let Some(target) = line.strip_prefix("GET /toy/model/resolve/") {
            let (revision, file) = target
                .trim_end_matches(" HTTP/1.1")
                .split_once('/')
                .unwrap();
            asked.revision = revision.to_owned();
            asked.file = file.to_owned();
        } else if let Some(range) = line.strip_prefix("range: bytes=") {
            asked.offset = range.trim_end_matches('-').parse().unwrap();
        } else if let Some(token) = line.strip_prefix("authorization: Bearer ") {
            asked.token = Some(token.to_owned());
        }
    }
    asked
}
