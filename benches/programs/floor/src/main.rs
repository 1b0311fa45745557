//! The floor: a hand-written loop that encodes each message once and checks nothing.

#[path = "../../work.rs"]
mod work;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

const HEAD: &str = r#"{"model":"bench","stream":true,"tools":[{"type":"function","function":{"name":"lookup","description":"Looks up a page.","parameters":{"type":"object","properties":{"key":{"type":"string"},"page":{"type":"integer"}},"required":["key","page"]}}}],"messages":["#;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Vec<Choice<'a>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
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

async fn run(http: reqwest::Client, url: reqwest::Url, prompt: String) -> usize {
    let mut sent = HEAD.as_bytes().to_vec();
    serde_json::to_writer(&mut sent, &Message::User { content: &prompt }).unwrap();
    loop {
        let request = http
            .post(url.clone())
            .header("content-type", "application/json");
        let mut response = request
            .body([&sent[..], b"]}"].concat())
            .send()
            .await
            .unwrap();
        let mut unread = Vec::new();
        let mut text = String::new();
        let mut deltas = 0;
        let mut call = None::<Call>;
        while let Some(bytes) = response.chunk().await.unwrap() {
            unread.extend_from_slice(&bytes);
            let whole = unread
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |end| end + 1);
            let lines = str::from_utf8(&unread[..whole]).unwrap().lines();
            for data in lines
                .filter_map(|line| line.strip_prefix("data: "))
                .filter(|data| *data != "[DONE]")
            {
                for Choice { delta } in serde_json::from_str::<Chunk>(data).unwrap().choices {
                    deltas += usize::from(!delta.content.is_empty());
                    text += &delta.content;
                    for piece in delta.tool_calls {
                        match &mut call {
                            Some(call) => call.function.arguments += &piece.function.arguments,
                            None => call = Some(piece),
                        }
                    }
                }
            }
            unread.drain(..whole);
        }
        let Some(call) = call else { return deltas };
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
            sent.push(b',');
            serde_json::to_writer(&mut sent, &message).unwrap();
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let url: reqwest::Url = format!("{}/chat/completions", work::base_url())
        .parse()
        .unwrap();
    work::perform(move |prompt| run(http.clone(), url.clone(), prompt)).await;
}
