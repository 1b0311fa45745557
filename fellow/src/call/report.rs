//! What a command tells the host while it runs.

use super::context::Context;
use crate::{
    event::{Event, Progress, nest},
    host_code::catch_panic,
    output::CommandOutput,
};

pub(super) fn log(text: String, context: &Context) {
    let listener = &context.rules().on_log;
    if listener.is_none() && context.agent().feed().is_none() {
        return;
    }
    let text = filtered(text, context);
    if let Some(listener) = listener {
        listener(&text);
    }
    emit(|id| Event::Log { id, text }, context);
}

pub(super) fn progress(mut progress: Progress, context: &Context) {
    let listener = &context.rules().on_progress;
    if listener.is_none() && context.agent().feed().is_none() {
        return;
    }
    progress.message = filtered(progress.message, context);
    if let Some(listener) = listener {
        listener(&progress);
    }
    emit(|id| Event::Progress { id, progress }, context);
}

fn filtered(text: String, context: &Context) -> String {
    let hooks = &context.rules().hooks;
    if hooks.is_empty() {
        return text;
    }
    let name = context.node().map_or("", |node| node.call().name());
    let filtered = catch_panic(|| {
        let mut output = CommandOutput::success(text);
        for hook in hooks {
            output = hook.map_output(name, output);
        }
        output.text().to_owned()
    });
    filtered.unwrap_or_else(|_| "(withheld, since the host's filter failed)".to_owned())
}

fn emit(event: impl FnOnce(String) -> Event, context: &Context) {
    if let Some(feed) = context.agent().feed() {
        let within = context.node().and_then(|node| node.parent.as_deref());
        feed.emit(nest(event(context.call_id().to_owned()), within));
    }
}
