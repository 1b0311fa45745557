//! What the transport needs of a protocol to read its replies.

use std::{borrow::Cow, fmt};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::watchdog::Progress;
use crate::{
    client::{Delta, Reply, Request, ThoughtSplitter},
    error::{Error, ErrorKind},
};

const MAX_NAME_BYTES: usize = 256;

/// Builds a reply from the JSON of a successful response. It does no I/O.
pub(crate) trait Decoder: Send {
    /// Whether an event with this name belongs to the protocol. The others are ignored.
    fn knows_event(&self, name: &str, data: &str) -> bool;

    /// Reads a reply that came as one JSON document.
    fn whole(self: Box<Self>, json: &str, listener: &mut Listener<'_>) -> Result<Reply, Fault>;

    /// Takes the data of one event, and gives the reply if that was the last.
    fn event(&mut self, json: &str, listener: &mut Listener<'_>) -> Result<Option<Reply>, Fault>;

    /// Ends a stream in which no event was marked as the last.
    fn end(self: Box<Self>, _saw_done: bool) -> Result<Reply, Fault> {
        Err(Fault::ended_early())
    }
}

/// Who hears of a reply while it arrives, in any protocol.
pub(crate) struct Listener<'a> {
    request: Request<'a>,
    progress: &'a Progress,
    splitter: ThoughtSplitter,
    /// Whether the server has opened something that the model may work on in silence.
    pub(crate) is_at_work: bool,
    id: Option<String>,
    model: Option<String>,
}

impl<'a> Listener<'a> {
    pub(crate) fn new(request: Request<'a>, progress: &'a Progress) -> Self {
        Self {
            request,
            progress,
            splitter: ThoughtSplitter::default(),
            is_at_work: false,
            id: None,
            model: None,
        }
    }

    pub(crate) fn emit(&mut self, delta: Delta<'_>) {
        match delta {
            Delta::Text("") | Delta::Reasoning("") => return,
            Delta::Usage(_) => {}
            _ => self.advance(),
        }
        match delta {
            Delta::Text(piece) => self.splitter.push(piece, &|delta| self.request.emit(delta)),
            other => self.request.emit(other),
        }
    }

    /// Notes that the model wrote something that is not shown.
    pub(crate) fn advance(&self) {
        self.progress.note_token();
    }

    /// Notes a ping, which counts as progress only while the model is at work.
    pub(crate) fn ping(&self) {
        if self.is_at_work {
            self.progress.note_ping();
        }
    }

    /// Keeps the first id and the first name of a model that the server gives.
    pub(crate) fn identify(&mut self, id: Option<&RawValue>, model: Option<&RawValue>) {
        for (known, given) in [(&mut self.id, id), (&mut self.model, model)] {
            if known.is_none() {
                let short = given
                    .map(RawValue::get)
                    .filter(|json| json.len() <= MAX_NAME_BYTES);
                let name = short.and_then(|json| serde_json::from_str::<String>(json).ok());
                *known = name.filter(|name| !name.is_empty());
            }
        }
    }

    /// Adds to the decoder's reply what is the same in every protocol.
    pub(super) fn finish(mut self, mut reply: Reply) -> Reply {
        self.splitter.flush(&|delta| self.request.emit(delta));
        if let Some(id) = self.id {
            reply = reply.with_response_id(id);
        }
        if let Some(model) = self.model {
            reply = reply.with_response_model(model);
        }
        reply.without_thought()
    }
}

/// Why there is no reply. Its texts may hold secrets that a server echoed.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The server's report of an error, inside a successful response.
    Reported(String),
    /// The reply cannot be read, for this reason.
    Unreadable(String),
    /// An error in Fellow's own words.
    Other(Error),
}

impl Fault {
    pub(crate) fn ended_early() -> Self {
        Error::new(ErrorKind::Network, "the reply ended before it was complete").into()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

// The parser of events passes on only what is an error.
impl std::error::Error for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the reply cannot be read")
    }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|error| Fault::Unreadable(format!("{error}, in: {json}")))
}

/// Fails if the `error` field of a successful response holds a report.
pub(crate) fn check_error(error: Option<&RawValue>) -> Result<(), Fault> {
    match error.map(RawValue::get) {
        None | Some("{}" | "\"\"" | "false") => Ok(()),
        Some(report) => Err(Fault::Reported(report.to_owned())),
    }
}

/// A string. Serde borrows a `Cow` only when it is a field by itself, and not in an `Option`.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Text<'_> {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// A string that is empty when missing or null.
pub(crate) fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_ref().map_or("", |text| &text.0)
}
