//! An HTTP server that plays scripted responses, and keeps what it was sent.
#![allow(dead_code, reason = "each test binary uses a part of it")]

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{OpenAi, OpenAiBuilder};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

/// One response. Each piece is an HTTP chunk of its own, so the client sees the same boundaries.
#[derive(Clone)]
pub(crate) struct Script {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) pieces: Vec<Vec<u8>>,
    pub(crate) pause: Duration,
    pub(crate) ending: Ending,
}

#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Clean,
    Disconnect,
    KeepAliveForever,
}

impl Script {
    pub(crate) fn new(status: u16, body: impl ToString) -> Self {
        let pieces = vec![body.to_string().into_bytes()];
        Self {
            status,
            headers: Vec::new(),
            pieces,
            pause: Duration::ZERO,
            ending: Ending::Clean,
        }
    }

    pub(crate) fn ok(body: impl ToString) -> Self {
        Self::new(200, body)
    }

    /// A streamed Chat reply of text alone, a word at a time.
    pub(crate) fn text(text: &str) -> Self {
        Self::chat(
            text.split_inclusive(' ')
                .map(|word| json!({"content": word})),
            "stop",
        )
    }

    /// A streamed Chat reply with one call. `arguments` need not be valid JSON.
    pub(crate) fn call(name: &str, arguments: impl ToString) -> Self {
        Self::calls([(name, arguments)])
    }

    /// A streamed Chat reply with these calls, whose ids start from `call_0` in every reply.
    pub(crate) fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, impl ToString)>) -> Self {
        let deltas = calls
            .into_iter()
            .enumerate()
            .map(|(index, (name, arguments))| {
                let function = json!({"name": name, "arguments": arguments.to_string()});
                let id = format!("call_{index}");
                json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
            });
        Self::chat(deltas, "tool_calls")
    }

    /// Every such reply reports 10 tokens in and 5 out.
    fn chat(deltas: impl Iterator<Item = Value>, finish: &str) -> Self {
        let end = json!({
            "choices": [{"index": 0, "delta": {}, "finish_reason": finish}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5},
        });
        let chunks = deltas.map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}));
        let events: String = chunks
            .chain([end])
            .map(|chunk| format!("data: {chunk}\n\n"))
            .collect();
        Self::ok(events + "data: [DONE]\n\n").header("content-type", "text/event-stream")
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    pub(crate) fn split(self, random: &mut fastrand::Rng) -> Self {
        let body = self.pieces.concat();
        let longest = 1 << random.u32(3..12);
        let mut rest = &body[..];
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(random.usize(1..=longest).min(rest.len()));
            rest = after;
            pieces.push(piece.to_vec());
        }
        Self { pieces, ..self }
    }
}

#[derive(Clone)]
pub(crate) struct Received {
    pub(crate) connection: usize,
    pub(crate) target: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: Value,
}

impl Received {
    /// The content of a Chat request's last message: the prompt, or the last call's result.
    pub(crate) fn last_text(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap()
    }
}

type Responder = dyn Fn(usize, &Received) -> Script + Send + Sync;

pub(crate) struct Server {
    pub(crate) url: String,
    received: Arc<Mutex<Vec<Received>>>,
    task: JoinHandle<()>,
}

impl Server {
    /// Plays the scripts in order, and round again.
    pub(crate) async fn start(scripts: impl Into<Arc<[Script]>>) -> Self {
        let scripts = scripts.into();
        Self::answering(move |number, _| scripts[number % scripts.len()].clone()).await
    }

    /// Answers each request, which comes with its number from 0, as `responder` says.
    pub(crate) async fn answering(
        responder: impl Fn(usize, &Received) -> Script + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let responder: Arc<Responder> = Arc::new(responder);
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&received);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (socket, _) = listener.accept().await.unwrap();
                connections.spawn(serve(
                    socket,
                    connections.len(),
                    responder.clone(),
                    log.clone(),
                ));
            }
        });
        Self {
            url,
            received,
            task,
        }
    }

    pub(crate) fn builder(&self) -> OpenAiBuilder {
        OpenAi::builder("model")
            .base_url(format!("{}/v1", self.url))
            .api_key("")
    }

    pub(crate) fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub(crate) fn last(&self) -> Received {
        self.received().pop().expect("no request came")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(
    socket: TcpStream,
    connection: usize,
    responder: Arc<Responder>,
    log: Arc<Mutex<Vec<Received>>>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let request = read_request(&mut socket, connection).await?;
        keep_for_the_schema_check(&request)?;
        let script = {
            let mut log = log.lock().unwrap();
            let script = responder(log.len(), &request);
            log.push(request);
            script
        };
        let mut head = format!(
            "HTTP/1.1 {} X\r\ntransfer-encoding: chunked\r\n",
            script.status
        );
        head.extend(
            script
                .headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        socket.write_all(format!("{head}\r\n").as_bytes()).await?;
        for piece in script.pieces.iter().filter(|piece| !piece.is_empty()) {
            write_chunk(socket.get_mut(), piece).await?;
            if !script.pause.is_zero() {
                tokio::time::sleep(script.pause).await;
            }
        }
        match script.ending {
            Ending::Clean => write_chunk(socket.get_mut(), b"").await?,
            Ending::Disconnect => return Ok(()),
            Ending::KeepAliveForever => loop {
                write_chunk(socket.get_mut(), b": keep-alive\n\n").await?;
                tokio::time::sleep(Duration::from_millis(5)).await;
            },
        }
    }
}

/// Adds the request to the file that `FELLOW_REQUEST_LOG` names, if it names one.
fn keep_for_the_schema_check(request: &Received) -> io::Result<()> {
    let Some(path) = std::env::var_os("FELLOW_REQUEST_LOG") else {
        return Ok(());
    };
    let thread = std::thread::current();
    let line = json!({"test": thread.name(), "target": request.target, "body": request.body});
    let mut file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(path)?;
    io::Write::write_all(&mut file, format!("{line}\n").as_bytes())
}

async fn read_request(
    socket: &mut BufReader<TcpStream>,
    connection: usize,
) -> io::Result<Received> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if socket.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let target = head.split(' ').nth(1).unwrap().to_owned();
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = headers
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(0, |n: &String| n.parse().unwrap())
    ];
    socket.read_exact(&mut body).await?;
    Ok(Received {
        connection,
        target,
        headers,
        body: serde_json::from_slice(&body)?,
    })
}

async fn write_chunk(socket: &mut TcpStream, piece: &[u8]) -> io::Result<()> {
    let size = format!("{:x}\r\n", piece.len());
    socket
        .write_all(&[size.as_bytes(), piece, b"\r\n"].concat())
        .await
}
