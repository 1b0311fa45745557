//! The options of an embedded model.

use std::{fmt, path::PathBuf, sync::Arc};

use super::{
    client::Local,
    files::is_plain_name,
    hub::Hub,
    progress::{LocalProgress, Observer},
    settings::{Limits, Settings, Source},
};
use crate::error::Error;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

/// Sets up a [`Local`] client.
///
/// ```
/// let client = fellow::Local::builder()
///     .context_window(4096)
///     .on_progress(|step| eprintln!("{step:?}"))
///     .build()?; // Nothing is downloaded yet.
/// # Ok::<(), fellow::Error>(())
/// ```
#[must_use]
pub struct LocalBuilder {
    source: Source,
    cache_dir: Option<PathBuf>,
    hub_url: Option<String>,
    limits: Limits,
    observer: Observer,
}

impl Local {
    /// Starts with the default model, `HuggingFaceTB/SmolLM2-1.7B-Instruct`.
    pub fn builder() -> LocalBuilder {
        LocalBuilder::new()
    }
}

impl LocalBuilder {
    fn new() -> Self {
        Self {
            source: Source::Hub(DEFAULT_MODEL.to_owned()),
            cache_dir: None,
            hub_url: None,
            limits: Limits {
                window: 3072,
                reply: 1024,
            },
            observer: Arc::new(|_| {}),
        }
    }

    /// Uses this model from Hugging Face, named as `org/name`. The default is
    /// `HuggingFaceTB/SmolLM2-1.7B-Instruct`.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self {
            source: Source::Hub(name.into()),
            ..self
        }
    }

    /// Uses the model in this folder, laid out as on Hugging Face. The folder is only read.
    pub fn folder(self, path: impl Into<PathBuf>) -> Self {
        Self {
            source: Source::Folder(path.into()),
            ..self
        }
    }

    /// Sets where models are kept. The default is `fellow/models` in the user's cache folder, which
    /// on Linux is `XDG_CACHE_HOME` or else `~/.cache`.
    pub fn cache_dir(self, path: impl Into<PathBuf>) -> Self {
        Self {
            cache_dir: Some(path.into()),
            ..self
        }
    }

    /// Downloads from this mirror, which is sent no token. The default is `HF_ENDPOINT`, or
    /// else `https://huggingface.co`.
    pub fn hub_url(self, url: impl Into<String>) -> Self {
        Self {
            hub_url: Some(url.into()),
            ..self
        }
    }

    /// Sets the most tokens in a prompt and its reply together, up to what the model was trained
    /// for, which is 8,192 for the default model. The default is 3,072.
    pub fn context_window(mut self, tokens: usize) -> Self {
        self.limits.window = tokens;
        self
    }

    /// Sets the most tokens in one reply. The default is 1,024.
    pub fn max_reply_tokens(mut self, tokens: usize) -> Self {
        self.limits.reply = tokens;
        self
    }

    /// Sets who hears of the download and the loading. It is called from any thread, and must
    /// return quickly.
    pub fn on_progress(self, observer: impl Fn(LocalProgress<'_>) + Send + Sync + 'static) -> Self {
        Self {
            observer: Arc::new(observer),
            ..self
        }
    }

    /// Checks the options. Nothing is read or downloaded until the first request, or
    /// [`Local::load`].
    pub fn build(self) -> Result<Local, Error> {
        let Self {
            source,
            cache_dir,
            hub_url,
            limits,
            observer,
        } = self;
        if limits.window == 0 || limits.reply == 0 {
            return Err(Error::setup(
                "the context window and the reply limit must be at least 1 token",
            ));
        }
        let name = match &source {
            Source::Hub(name) if is_model_name(name) => name.clone(),
            Source::Hub(name) => {
                return Err(Error::setup(format!(
                    "`{name}` is not a model name of the form `org/name`; for a path, use `folder`"
                )));
            }
            Source::Folder(path) => path.display().to_string(),
        };
        let cache_dir = cache_dir
            .or_else(|| Some(dirs::cache_dir()?.join("fellow").join("models")))
            .ok_or_else(|| Error::setup("this user has no cache folder; set `cache_dir`"))?;
        let hub = Hub::new(hub_url)?;
        Ok(Local::new(Settings {
            name,
            source,
            cache_dir,
            hub,
            limits,
            observer,
        }))
    }
}

impl fmt::Debug for LocalBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalBuilder")
            .field("source", &self.source)
            .field("cache_dir", &self.cache_dir)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

fn is_model_name(name: &str) -> bool {
    name.split_once('/')
        .is_some_and(|(org, name)| is_plain_name(org) && is_plain_name(name))
}
