//! Records a model's replies to a file, and plays them back for the same requests.

use std::{
    fmt,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::difference::first_difference;
use crate::{
    client::{CacheUse, Client, Reply, Request},
    error::{Error, ErrorKind, RefusedInput},
    message::Message,
    scrub::Scrubber,
    sync::lock,
};

const FORMAT_VERSION: u64 = 1;

/// One line of a recording.
#[derive(Serialize, Deserialize)]
struct Exchange {
    version: u64,
    /// Only what differs from the request on the line before, so that a file grows with its run.
    request: Change,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Serialize, Deserialize)]
struct Change {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commands: Option<Value>,
    /// How many of the earlier request's messages come before `messages`.
    kept: usize,
    messages: Vec<Arc<Value>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Reply(Reply),
    Error {
        kind: ErrorKind,
        message: String,
        status: Option<u16>,
        retryable: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        refused_input: Option<RefusedInput>,
    },
}

/// A request, reduced to what decides the reply.
#[derive(Clone, Default, PartialEq, Serialize)]
struct Asked {
    instructions: String,
    commands: Arc<Value>,
    messages: Vec<Arc<Value>>,
}

/// Texts to keep out of a recording.
#[derive(Clone, Default)]
struct Secrets(Scrubber);

impl Secrets {
    fn add(&mut self, secret: &str) {
        self.0 = self.0.with_verbatim(secret);
    }

    fn hide(&self, text: &str) -> String {
        self.0.replace(text, "[REDACTED]").into_owned()
    }

    fn hidden_in(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.hide(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.hidden_in(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(name, field)| (name, self.hidden_in(field)))
                .collect(),
            other => other,
        }
    }

    /// Without the provider's opaque data, which a replay has no use for.
    fn message(&self, message: &Message) -> Value {
        let mut plain = json!(message);
        plain
            .as_object_mut()
            .map(|fields| fields.shift_remove("opaque"));
        self.hidden_in(plain)
    }

    fn request(&self, request: Request<'_>) -> Asked {
        let commands = request.commands().iter().map(|spec| {
            json!({ "name": spec.name(), "description": spec.description(), "parameters": spec.parameters() })
        });
        Asked {
            instructions: self.hide(
                &request
                    .instructions()
                    .map(Message::text)
                    .unwrap_or_default(),
            ),
            commands: Arc::new(self.hidden_in(commands.collect())),
            messages: request
                .messages()
                .iter()
                .map(|message| Arc::new(self.message(message)))
                .collect(),
        }
    }
}

/// Wraps a client, and writes each request with its reply to a file that [`Replay`] can play back.
///
/// It sees only messages, so no key, header or URL is recorded. Name any secret that prompts or
/// results may hold with [`redact`](Self::redact).
///
/// ```
/// use fellow::{Agent, testing::Recorder};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("sign-in.jsonl");
/// # let real_model = fellow::testing::ScriptedClient::new().text("Welcome.");
/// let recorder = Recorder::create(&path, real_model)?.redact("hunter2");
/// Agent::builder(recorder).build()?.run("My password is hunter2.").await?;
/// assert!(std::fs::read_to_string(&path)?.contains("My password is [REDACTED]."));
/// # Ok(()) }
/// ```
pub struct Recorder {
    client: Box<dyn Client>,
    secrets: Secrets,
    path: PathBuf,
    output: Mutex<(File, Asked)>,
}

impl Recorder {
    /// Starts a recording at `path`, in place of any that is there.
    pub fn create(path: impl AsRef<Path>, client: impl Client) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        let file = folder
            .and_then(|()| File::create(&path))
            .map_err(|error| failure(&path, error))?;
        Ok(Self {
            client: Box::new(client),
            secrets: Secrets::default(),
            path,
            output: Mutex::new((file, Asked::default())),
        })
    }

    /// Writes `[REDACTED]` in place of this text.
    #[must_use]
    pub fn redact(mut self, secret: impl Into<String>) -> Self {
        self.secrets.add(&secret.into());
        self
    }

    fn record(&self, asked: Asked, result: &Result<Reply, Error>) -> std::io::Result<()> {
        let answer = match result {
            Ok(reply) => {
                let message = serde_json::from_value(self.secrets.message(reply.message()))?;
                let model = reply.model().unwrap_or(self.client.model());
                Answer::Reply(reply.clone().map_message(|_| message).with_model(model))
            }
            Err(error) => Answer::Error {
                kind: error.kind(),
                message: self.secrets.hide(error.message()),
                status: error.status(),
                retryable: error.is_retryable(),
                refused_input: error.refused_input(),
            },
        };
        let (file, before) = &mut *lock(&self.output);
        let kept = before
            .messages
            .iter()
            .zip(&asked.messages)
            .take_while(|(a, b)| a == b)
            .count();
        let request = Change {
            instructions: if_changed(&asked.instructions, &before.instructions),
            commands: if_changed(&*asked.commands, &*before.commands),
            messages: asked.messages[kept..].to_vec(),
            kept,
        };
        *before = asked;
        let line = serde_json::to_string(&Exchange {
            version: FORMAT_VERSION,
            request,
            answer,
        })?;
        file.write_all((line + "\n").as_bytes())
    }
}

#[async_trait]
impl Client for Recorder {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let result = self.client.complete(request).await;
        self.record(self.secrets.request(request), &result)
            .map_err(|error| failure(&self.path, error))?;
        result
    }

    fn model(&self) -> &str {
        self.client.model()
    }

    fn provider(&self) -> &str {
        self.client.provider()
    }

    fn cache_use(&self) -> CacheUse {
        self.client.cache_use()
    }
}

/// A client that plays back what a [`Recorder`] wrote. Each reply is given once.
///
/// A request that was not recorded fails with a [`Setup`](ErrorKind::Setup) error that shows the
/// first difference, and so does every request after it.
///
/// ```
/// use fellow::{Agent, testing::{Recorder, Replay}};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("whale.jsonl");
/// # let real_model = fellow::testing::ScriptedClient::new().text("An orca.");
/// // Once, with a real model:
/// Agent::builder(Recorder::create(&path, real_model)?).build()?.run("Name a whale.").await?;
///
/// // In each test from then on:
/// let agent = Agent::builder(Replay::open(&path)?).build()?;
/// assert_eq!(agent.run("Name a whale.").await?.finished()?, "An orca.");
/// assert!(agent.run("Name a fish.").await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Replay {
    secrets: Secrets,
    path: PathBuf,
    /// The first model that answered, so that its price applies.
    model: String,
    progress: Arc<Mutex<Progress>>,
}

struct Progress {
    unplayed: Vec<(usize, Asked, Answer)>,
    /// Kept, since the error of a side question or a sub-agent goes only to the model.
    mismatch: Option<String>,
}

impl Replay {
    /// Reads a recording.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        let text = fs::read_to_string(&path).map_err(|error| failure(&path, error))?;
        let exchanges =
            serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
        let mut asked = Asked::default();
        let mut unplayed = Vec::new();
        for (number, exchange) in (1..).zip(exchanges) {
            let Exchange {
                version,
                request,
                answer,
            } = exchange.map_err(|error| failure(&path, error))?;
            if version != FORMAT_VERSION {
                return Err(failure(
                    &path,
                    format!("it has format version {version}; a newer Fellow is needed"),
                ));
            }
            asked.instructions = request.instructions.unwrap_or(asked.instructions);
            asked.commands = request.commands.map_or(asked.commands, Arc::new);
            asked.messages.truncate(request.kept);
            asked
                .messages
                .extend(request.messages.into_iter().map(comparable));
            unplayed.push((number, asked.clone(), answer));
        }
        let model = unplayed.iter().find_map(|(.., answer)| match answer {
            Answer::Reply(reply) => reply.model(),
            Answer::Error { .. } => None,
        });
        let model = model.unwrap_or("replay").to_owned();
        let progress = Arc::new(Mutex::new(Progress {
            unplayed,
            mismatch: None,
        }));
        Ok(Self {
            secrets: Secrets::default(),
            path,
            model,
            progress,
        })
    }

    /// Compares requests with `[REDACTED]` in place of this text, as [`Recorder::redact`] wrote them.
    #[must_use]
    pub fn redact(mut self, secret: impl Into<String>) -> Self {
        self.secrets.add(&secret.into());
        self
    }

    /// How many recorded replies have not been asked for. Clones share the count.
    pub fn remaining(&self) -> usize {
        lock(&self.progress).unplayed.len()
    }
}

#[async_trait]
impl Client for Replay {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let mut asked = self.secrets.request(request);
        asked.messages = asked.messages.into_iter().map(comparable).collect();
        let Progress { unplayed, mismatch } = &mut *lock(&self.progress);
        // Calls that overlap may ask their questions in any order.
        let found = match mismatch {
            None => unplayed
                .iter()
                .position(|(_, recorded, _)| *recorded == asked),
            Some(_) => None,
        };
        let Some(index) = found else {
            let mismatch = mismatch.get_or_insert_with(|| match unplayed.first() {
                Some((number, recorded, _)) => {
                    format!(
                        "request {number} has changed {}",
                        first_difference(&json!(recorded), &json!(asked))
                    )
                }
                None => "the run makes more requests than were recorded".to_owned(),
            });
            return Err(failure(&self.path, mismatch));
        };
        match unplayed.remove(index).2 {
            Answer::Reply(reply) => Ok(reply),
            Answer::Error {
                kind,
                message,
                status,
                retryable,
                refused_input,
            } => {
                let mut error = Error::new(kind, message)
                    .with_retryable(retryable)
                    .with_retry_after(Duration::ZERO);
                if let Some(status) = status {
                    error = error.with_status(status);
                }
                if let Some(input) = refused_input {
                    error = error.with_refused_input(input);
                }
                Err(error)
            }
        }
    }

    fn model(&self) -> &str {
        &self.model
    }
}

fn if_changed<T: Clone + PartialEq>(now: &T, before: &T) -> Option<T> {
    if now == before {
        None
    } else {
        Some(now.clone())
    }
}

/// A message as it is compared. A result that is JSON counts by its value, since the keys of a map
/// come in any order. The flags only repeat what the text says, and idempotency keys are random.
fn comparable(message: Arc<Value>) -> Arc<Value> {
    let mut message = Arc::unwrap_or_clone(message);
    blank_keys(&mut message);
    if let Some(fields) = message.as_object_mut() {
        fields.retain(|name, _| name != "is_error" && name != "from_fellow");
    }
    if message["role"] == "tool" {
        let place = if message["content"].is_array() {
            "/content/0/text"
        } else {
            "/content"
        };
        if let Some(content) = message.pointer_mut(place)
            && let Some(text) = content.as_str()
            && let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text)
        {
            *content = json;
        }
    }
    Arc::new(message)
}

/// Takes the conversation's uid out of each idempotency key, which leaves the call's id.
fn blank_keys(value: &mut Value) {
    const UID_LENGTH: usize = 32;
    match value {
        Value::String(text) => {
            let pieces = text.split_inclusive('-').map(|piece| {
                let before = piece.strip_suffix('-').unwrap_or_default();
                let rest = before.trim_end_matches(|c| matches!(c, '0'..='9' | 'a'..='f'));
                if before.len() - rest.len() < UID_LENGTH {
                    return piece.to_owned();
                }
                format!("{}[uid]-", &before[..before.len() - UID_LENGTH])
            });
            *text = pieces.collect();
        }
        Value::Array(items) => items.iter_mut().for_each(blank_keys),
        Value::Object(fields) => fields.values_mut().for_each(blank_keys),
        _ => {}
    }
}

fn failure(path: &Path, problem: impl fmt::Display) -> Error {
    Error::setup(format!("recording {}: {problem}", path.display()))
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recorder").field(&self.path).finish()
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Replay").field(&self.path).finish()
    }
}
