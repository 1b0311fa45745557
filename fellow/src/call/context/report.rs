//! What a command tells the host while it runs.

use super::frame::Context;
use crate::{
    event::{Event, Progress, nest},
    host_code::catch_panic,
    output::CommandOutput,
};

impl Context {
    /// Tells the host something, as an [`Event::Log`]. The model does not see it.
    ///
    /// The text passes the agent's [`map_output`](crate::AgentBuilder::map_output), as a result does.
    pub fn log(&self, text: impl Into<String>) {
        let listener = &self.scope().rules.on_log;
        if listener.is_none() && self.scope().ledger.feed.is_none() {
            return;
        }
        let text = self.filtered(text.into());
        if let Some(listener) = listener {
            listener(&text);
        }
        self.report(|id| Event::Log { id, text });
    }

    /// Tells the host how far the command has come, as an [`Event::Progress`].
    ///
    /// ```
    /// # let ctx = fellow::Context::default();
    /// ctx.progress(3.0, 10.0, "Reading page 4");
    /// ctx.progress(4.0, None, ""); // The total is not known.
    /// ```
    pub fn progress(&self, done: f64, total: impl Into<Option<f64>>, message: impl Into<String>) {
        let listener = &self.scope().rules.on_progress;
        if listener.is_none() && self.scope().ledger.feed.is_none() {
            return;
        }
        let progress = Progress {
            done,
            total: total.into(),
            message: self.filtered(message.into()),
        };
        if let Some(listener) = listener {
            listener(&progress);
        }
        self.report(|id| Event::Progress { id, progress });
    }

    fn filtered(&self, text: String) -> String {
        let hooks = &self.scope().rules.hooks;
        if hooks.is_empty() {
            return text;
        }
        let name = self.node().map_or("", |node| node.call().name());
        let filtered = catch_panic(|| {
            let mut output = CommandOutput::success(text);
            for hook in hooks {
                output = hook.map_output(name, output);
            }
            output.text().to_owned()
        });
        filtered.unwrap_or_else(|_| "(withheld, since the host's filter failed)".to_owned())
    }

    fn report(&self, event: impl FnOnce(String) -> Event) {
        if let Some(feed) = &self.scope().ledger.feed {
            let within = self.node().and_then(|node| node.parent.as_deref());
            feed.emit(nest(event(self.call_id().to_owned()), within));
        }
    }
}
