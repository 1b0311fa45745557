//! The floor: a hand-written loop that encodes each message once, never copies a request's body,
//! and checks nothing.

#[path = "../../work.rs"]
mod work;

use std::borrow::Cow;

use bytes::Bytes;
use reqwest::{
    Client, Method, Request, Response, Url,
    header::{CONTENT_TYPE, HeaderValue},
    redirect, retry,
};
use serde::{Deserialize, Serialize};

const STREAM: &str = r#"{"stream":true,"#;
const HEAD: &str = r#""model":"bench","tools":[{"type":"function","function":{"name":"lookup","description":"Looks up a page.","parameters":{"type":"object","properties":{"key":{"type":"string"},"page":{"type":"integer"}},"required":["key","page"]}}}],"messages":["#;
const TAIL: &[u8] = b"]}";

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Vec<Choice<'a>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow, alias = "message")]
    delta: Delta<'a>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow, default)]
    content: Cow<'a, str>,
    #[serde(default)]
    tool_calls: Vec<Call>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Call {
    id: String,
    r#type: String,
    function: Function,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Function {
    name: String,
    arguments: String,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    User {
        content: &'a str,
    },
    Assistant {
        tool_calls: [&'a Call; 1],
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Deserialize)]
struct LookupInput {
    key: String,
    page: u32,
}

#[derive(Default)]
struct Reply {
    text: String,
    deltas: usize,
    call: Option<Call>,
}

impl Reply {
    fn add(&mut self, json: &str) {
        for Choice { delta } in serde_json::from_str::<Chunk>(json).unwrap().choices {
            self.deltas += usize::from(!delta.content.is_empty());
            self.text += &delta.content;
            for piece in delta.tool_calls {
                match &mut self.call {
                    Some(call) => call.function.arguments += &piece.function.arguments,
                    None => self.call = Some(piece),
                }
            }
        }
    }

    /// Reads the whole lines, and gives how many bytes they were.
    fn add_lines(&mut self, bytes: &[u8]) -> usize {
        let last_break = bytes.iter().rposition(|&byte| byte == b'\n');
        let whole = last_break.map_or(0, |end| end + 1);
        for line in str::from_utf8(&bytes[..whole]).unwrap().lines() {
            if let Some(data) = line.strip_prefix("data: ")
                && data != "[DONE]"
            {
                self.add(data);
            }
        }
        whole
    }
}

async fn read_stream(mut response: Response) -> Reply {
    let mut reply = Reply::default();
    let mut unread = Vec::new();
    while let Some(bytes) = response.chunk().await.unwrap() {
        if unread.is_empty() {
            let read = reply.add_lines(&bytes);
            unread.extend_from_slice(&bytes[read..]);
        } else {
            unread.extend_from_slice(&bytes);
            let read = reply.add_lines(&unread);
            unread.drain(..read);
        }
    }
    reply
}

async fn read_whole(response: Response) -> Reply {
    let mut reply = Reply::default();
    reply.add(str::from_utf8(&response.bytes().await.unwrap()).unwrap());
    reply.deltas = work::words(&reply.text);
    reply
}

async fn run(http: Client, url: Url, is_streamed: bool, prompt: String) -> usize {
    let opening = if is_streamed { STREAM } else { "{" };
    let mut body = [opening, HEAD].concat().into_bytes();
    serde_json::to_writer(&mut body, &Message::User { content: &prompt }).unwrap();
    loop {
        body.extend_from_slice(TAIL);
        let sent = Bytes::from(body);
        let mut request = Request::new(Method::POST, url.clone());
        let json = HeaderValue::from_static("application/json");
        request.headers_mut().insert(CONTENT_TYPE, json);
        *request.body_mut() = Some(sent.clone().into());
        let response = http.execute(request).await.unwrap();
        let reply = if is_streamed {
            read_stream(response).await
        } else {
            read_whole(response).await
        };
        let Some(call) = reply.call else {
            return reply.deltas;
        };

        // The request is over, so its buffer is taken back as it is.
        assert!(sent.is_unique());
        body = Vec::from(sent);
        body.truncate(body.len() - TAIL.len());
        let LookupInput { key, page } = serde_json::from_str(&call.function.arguments).unwrap();
        let content = &work::document(&key, page);
        for message in [
            Message::Assistant {
                tool_calls: [&call],
            },
            Message::Tool {
                tool_call_id: &call.id,
                content,
            },
        ] {
            body.push(b',');
            serde_json::to_writer(&mut body, &message).unwrap();
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let http = Client::builder()
        .no_proxy()
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .tls_certs_only([])
        .build()
        .unwrap();
    let url: Url = format!("{}/chat/completions", work::base_url())
        .parse()
        .unwrap();
    let is_streamed = work::is_streamed();
    work::perform(move |prompt| run(http.clone(), url.clone(), is_streamed, prompt)).await;
}
