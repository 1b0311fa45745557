//! The keys of `ai_client.config` for the embedded model.

use std::path::PathBuf;

use serde::Deserialize;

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
        let mut builder = Local::builder();
        if let Some(model) = self.model {
            builder = builder.model(model);
        }
        if let Some(folder) = self.folder {
            builder = builder.folder(folder);
        }
        if let Some(tokens) = self.context_window {
            builder = builder.context_window(tokens);
        }
        if let Some(tokens) = self.max_tokens {
            builder = builder.max_reply_tokens(tokens);
        }
        builder
    }
}
