//! The keys of `ai_client.config` for the embedded model.

use std::path::PathBuf;

use serde::Deserialize;

use super::client::set;
use crate::local::{Local, LocalBuilder};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LocalSettings {
    model: Option<String>,
    folder: Option<PathBuf>,
    context_window: Option<usize>,
    max_tokens: Option<usize>,
}

impl LocalSettings {
    pub(crate) fn builder(self) -> LocalBuilder {
        let builder = set(Local::builder(), self.model, LocalBuilder::model);
        let builder = set(builder, self.folder, LocalBuilder::folder);
        let builder = set(builder, self.context_window, LocalBuilder::context_window);
        set(builder, self.max_tokens, LocalBuilder::max_reply_tokens)
    }
}
