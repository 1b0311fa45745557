//! Claude's prompt cache, as Anthropic's manual describes it.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
};

use fellow::{Agent, Command, Conversation, Usage};
use serde_json::{Value, json};

use crate::{
    protocol::{Messages, claude, message},
    rules::{self, list},
    server::{Script, Server},
};

const STEPS: usize = 20;
const BYTES_PER_TOKEN: usize = 4;
const SMALLEST_PREFIX: usize = 1024;
/// How many blocks the server tries from each mark, the marked one included.
const LOOKBACK: usize = 20;

#[derive(Default)]
struct Cache {
    written: HashSet<u64>,
    reports: Vec<Usage>,
}

/// The request up to and with one of its blocks.
struct Prefix {
    hash: u64,
    tokens: usize,
    is_marked: bool,
}

/// The server reads tools, then instructions, then messages. A mark is no part of a block.
fn prefixes(body: &Value) -> Vec<Prefix> {
    let mut blocks: Vec<_> = list(&body["tools"])
        .iter()
        .chain(list(&body["system"]))
        .map(|block| (Value::Null, block))
        .collect();
    for turn in list(&body["messages"]) {
        // A change in these two drops the cached messages.
        let context = json!([turn["role"], body["tool_choice"], body["thinking"]]);
        blocks.extend(
            list(&turn["content"])
                .iter()
                .map(|block| (context.clone(), block)),
        );
    }
    let mut hasher = DefaultHasher::new();
    let mut tokens = 0;
    let prefix = |(context, block): (Value, &Value)| {
        let mut block = block.clone();
        let is_marked = block
            .as_object_mut()
            .unwrap()
            .shift_remove("cache_control")
            .is_some();
        let text = block.to_string();
        (context, &text).hash(&mut hasher);
        tokens += text.len() / BYTES_PER_TOKEN;
        Prefix {
            hash: hasher.finish(),
            tokens,
            is_marked,
        }
    };
    blocks.into_iter().map(prefix).collect()
}

impl Cache {
    /// Entries are written only at marks, and looked for only near them.
    fn charge(&mut self, body: &Value) -> Value {
        rules::check(Messages, body);
        let prefixes = prefixes(body);
        let marks: Vec<_> = (0..prefixes.len())
            .filter(|&at| prefixes[at].is_marked)
            .collect();
        let tried = marks
            .iter()
            .flat_map(|&mark| prefixes[..=mark].iter().rev().take(LOOKBACK));
        let hits = tried.filter(|prefix| self.written.contains(&prefix.hash));
        let read = hits.map(|prefix| prefix.tokens).max().unwrap_or(0);
        let mut cached = read;
        for prefix in marks.iter().map(|&mark| &prefixes[mark]) {
            if prefix.tokens >= SMALLEST_PREFIX {
                self.written.insert(prefix.hash);
                cached = cached.max(prefix.tokens);
            }
        }
        let all = prefixes.last().unwrap().tokens;
        self.reports
            .push(Usage::new(all as u64, 5).with_cached_tokens(read as u64));
        json!({"input_tokens": all - cached, "cache_read_input_tokens": read, "cache_creation_input_tokens": cached - read, "output_tokens": 5})
    }
}

/// A model that thinks and makes so many calls in each reply. With none, it answers.
async fn model(calls_at: fn(usize) -> usize) -> (Server, Arc<Mutex<Cache>>) {
    let cache = Arc::<Mutex<Cache>>::default();
    let shared = cache.clone();
    let server = Server::answering(move |step, request| {
        let mut blocks = vec![
            json!({"type": "thinking", "thinking": "Hm.", "signature": "s"}),
            json!({"type": "text", "text": "So."}),
        ];
        let call = |n| json!({"type": "tool_use", "id": format!("toolu_{step}_{n}"), "name": "read", "input": {"page": format!("{step}.{n}")}});
        blocks.extend((0..calls_at(step)).map(call));
        let mut reply = message(
            blocks.into(),
            if calls_at(step) > 0 {
                "tool_use"
            } else {
                "end_turn"
            },
        );
        reply["usage"] = shared.lock().unwrap().charge(&request.body);
        Script::ok(reply)
    });
    (server.await, cache)
}

fn reader(server: &Server) -> Agent {
    let read = async |page, _| format!("{page} {}", "word ".repeat(200));
    Agent::builder(claude(server).build().unwrap())
        .instructions("Read with care. ".repeat(400))
        .commands(Command::from_schema("read", "Reads a page.", json!({}), read).read_only())
        .max_steps(2 * STEPS)
        .build()
        .unwrap()
}

fn assert_each_reads_the_one_before(cache: &Mutex<Cache>) {
    for pair in cache.lock().unwrap().reports.windows(2) {
        assert_eq!(pair[1].cached_tokens(), pair[0].input_tokens());
    }
}

#[tokio::test]
async fn a_run_of_twenty_steps_reads_most_of_its_input_from_the_cache() {
    let (server, cache) = model(|step| usize::from(step + 1 < STEPS)).await;
    let usage = reader(&server).run("Read it all.").await.unwrap().usage();
    assert_eq!(server.received().len(), STEPS);
    assert_each_reads_the_one_before(&cache);
    assert!(
        usage.cached_tokens() * 100 >= usage.input_tokens() * 85,
        "{usage:?}"
    );
    assert_eq!(
        usage.cached_tokens() + usage.cache_write_tokens(),
        usage.input_tokens()
    );
    println!("{usage:?}");
}

#[tokio::test]
async fn the_cache_is_read_after_many_calls_and_by_the_next_prompt() {
    let (server, cache) = model(|step| [1, 30, 30, 2, 0][step % 5]).await;
    let chat = Conversation::new();
    for prompt in ["Read it all.", "And again."] {
        reader(&server)
            .run(prompt)
            .conversation(&chat)
            .await
            .unwrap();
    }
    assert_eq!(server.received().len(), 10);
    assert_each_reads_the_one_before(&cache);
}

#[tokio::test]
async fn another_conversation_reads_the_tools_and_instructions() {
    let (server, _) = model(|_| 0).await;
    let agent = reader(&server);
    assert_eq!(agent.run("One.").await.unwrap().usage().cached_tokens(), 0);
    let usage = agent.run("Two.").await.unwrap().usage();
    assert!(
        usage.cached_tokens() > 1600 && usage.cache_write_tokens() < 20,
        "{usage:?}"
    );
}
