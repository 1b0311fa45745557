//! Gives what the wire crate reads in Fellow's types.

use fellow_openai::{self as wire, Assembler};

use crate::{
    client::{CommandSpec, Delta, Finish, Reply, Usage},
    message::{Call, Message},
    providers::{
        transport::{Decoder, Fault, Listener},
        wire::{command_named_by_gemini, finished},
    },
};

pub(crate) type ChatDecoder<'a> = OpenAiDecoder<'a, wire::Chat>;
pub(crate) type ResponsesDecoder<'a> = OpenAiDecoder<'a, wire::Responses>;

pub(crate) struct OpenAiDecoder<'a, A> {
    assembler: A,
    origin: &'a str,
    /// The commands that were offered under Gemini's names for them.
    renamed: &'a [CommandSpec],
}

impl<'a, A: Assembler> OpenAiDecoder<'a, A> {
    pub(crate) fn new(origin: &'a str, renamed: &'a [CommandSpec]) -> Self {
        Self {
            assembler: A::default(),
            origin,
            renamed,
        }
    }
}

impl<A: Assembler + Send> Decoder for OpenAiDecoder<'_, A> {
    fn knows_event(name: &str, data: &str) -> bool {
        A::knows_event(name, data)
    }

    fn whole(self, json: &str, listener: &Listener<'_>) -> Result<Reply, Fault> {
        let read = self
            .assembler
            .whole(json, &|delta| pass_on(delta, listener, self.renamed));
        reply(read.map_err(fault)?, self.origin, self.renamed)
    }

    fn event(&mut self, json: &str, listener: &Listener<'_>) -> Result<Option<Reply>, Fault> {
        let read = self
            .assembler
            .event(json, &|delta| pass_on(delta, listener, self.renamed));
        let read = read.map_err(fault)?;
        read.map(|read| reply(read, self.origin, self.renamed))
            .transpose()
    }

    fn end(self, saw_done: bool) -> Result<Reply, Fault> {
        reply(
            self.assembler.end(saw_done).map_err(fault)?,
            self.origin,
            self.renamed,
        )
    }
}

fn pass_on(delta: wire::Delta<'_>, listener: &Listener<'_>, renamed: &[CommandSpec]) {
    listener.emit(match delta {
        wire::Delta::Text(text) => Delta::Text(text),
        wire::Delta::Reasoning(text) => Delta::Reasoning(text),
        wire::Delta::Arguments {
            index,
            id,
            name,
            text,
        } => {
            let name = command_named_by_gemini(name, renamed);
            Delta::Arguments {
                index,
                id,
                name,
                text,
            }
        }
        wire::Delta::Usage(counts) => Delta::Usage(usage(counts)),
        wire::Delta::Progress => return listener.advance(),
    });
}

fn reply(read: wire::Reply, origin: &str, renamed: &[CommandSpec]) -> Result<Reply, Fault> {
    let calls = read.calls.into_iter().map(|call| {
        Call::new(
            call.id,
            command_named_by_gemini(&call.name, renamed),
            call.arguments,
        )
    });
    let mut message = Message::assistant(read.text).with_calls(calls.collect());
    if let Some(opaque) = read.opaque {
        message = message.with_opaque(origin, opaque);
    }
    let mut reply = Reply::new(message).with_usage(usage(read.usage));
    if let Some(dollars) = read.cost {
        reply = reply.with_cost(dollars);
    }
    if read.is_refusal {
        reply = reply.with_finish(Finish::Refusal);
    }
    let reasons = read.finish_reasons.iter().map(String::as_str);
    Ok(finished(reply, reasons, &read.upstream_finish_reason)?)
}

fn usage(counts: wire::Usage) -> Usage {
    Usage::new(counts.input, counts.output)
        .with_cached_tokens(counts.cached)
        .with_cache_write_tokens(counts.cache_writes)
        .with_reasoning_tokens(counts.reasoning)
}

fn fault(failure: wire::Failure) -> Fault {
    match failure {
        wire::Failure::Reported(report) => Fault::Reported(report),
        wire::Failure::Unreadable(why) => Fault::Unreadable(why),
        wire::Failure::EndedEarly => Fault::ended_early(),
    }
}
