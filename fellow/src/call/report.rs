//! What a command tells the host while it runs.

use super::context::Context;
use crate::event::{Event, EventTime, Progress, nest};

pub(super) fn log(text: String, context: &Context) {
    let listener = &context.rules().on_log;
    if listener.is_none() && context.agent().feed().is_none() {
        return;
    }
    let text = filtered(text, context);
    if let Some(listener) = listener {
        listener(&text);
    }
    emit(|id, time| Event::Log { id, text, time }, context);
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
    emit(|id, time| Event::Progress { id, progress, time }, context);
}

fn filtered(text: String, context: &Context) -> String {
    let name = context.node().map_or("", |node| node.call().name());
    context.rules().filtered(name, text)
}

fn emit(event: impl FnOnce(String, EventTime) -> Event, context: &Context) {
    if let Some(feed) = context.agent().feed() {
        let within = context.node().and_then(|node| node.parent.as_deref());
        let event = event(context.call_id().to_owned(), EventTime::now());
        feed.emit(nest(event, within));
    }
}
