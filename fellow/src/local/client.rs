//! The client of the embedded model.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio::sync::{Mutex, OnceCell, mpsc};

use super::{cache, engine::Engine, prompt, settings::Settings, worker};
use crate::{
    client::{Client, Delta, Reply, Request, ToolChoice},
    error::Error,
};

/// A [`Client`] that runs a small model on this machine's processor, with no key and no server.
///
/// It is for trying Fellow and for offline tests. For real work, use a hosted model or Ollama.
///
/// The first use downloads the model, 3.4 GB by default, and caches it in a smaller form; later
/// ones need no network. Every call that it makes names one of the request's commands and fits
/// that command's schema. Clones share the loaded model, which answers one request at a time.
///
/// ```no_run
/// use fellow::{Client, Local, Message, Request};
///
/// # async fn ask() -> Result<(), fellow::Error> {
/// let client = Local::builder().on_progress(|step| eprintln!("{step:?}")).build()?;
/// let reply = client.complete(Request::new(&[Message::user("Name a whale.")])).await?;
/// println!("{}", reply.message().text());
/// # Ok(())
/// # }
/// ```
///
/// # Models
///
/// It runs the plain Llama architecture, from safetensors with a `tokenizer.json` and a chat
/// template. Another `model_type`, RoPE scaling, biases or weights that are already quantized get
/// an error that names the setting, before any weights are downloaded.
///
/// # Calls and replies
///
/// - A run's tool choice can be `Auto` or `None`. One that forces a call is a `Setup` error.
/// - Decoding is greedy, and is constrained with llguidance. What a grammar cannot express, such as
///   a `pattern` that looks ahead, is left to the command's validation.
/// - Text streams as it is written. A reply that is cut off in its calls has none.
/// - The model cannot see images, and is told so. It reads only documents of text.
/// - A request computes only the tokens after those that it shares with the last one. Its usage
///   reports the shared ones as cached.
/// - A prompt past the window is a `ContextOverflow` error, which makes the agent summarize the
///   conversation.
/// - The model runs off the runtime's threads. A dropped request stops within 28 tokens of its
///   prompt, or after the step of its reply that is under way.
///
/// # The download
///
/// The first use downloads the model, quantizes it (Q4_K and Q6_K, or Q8_0 where the sizes demand
/// it) and deletes the download. All files come from one commit, and each is checked against the
/// hash that the hub gives for it. If Hugging Face's own cache already holds the whole model, it is
/// read from there. A model in a folder is quantized again when its files change.
///
/// A missing network or an interrupted download is a `Network` error, and the next attempt goes on
/// from the bytes already saved. A half-written file is never loaded. Processes that start together
/// share one download.
///
/// | Variable | Meaning |
/// | --- | --- |
/// | `HF_TOKEN` | The token for a gated model. Without it, the one that `hf auth login` saved is used, unless `HF_HUB_DISABLE_IMPLICIT_TOKEN` is set. It goes only to the hub itself: not to a `hub_url`, nor along a redirect to another host. |
/// | `HF_HUB_OFFLINE` | With `1`, nothing is downloaded, and a model that is not on the machine is a `Setup` error. |
/// | `HF_HOME`, `HF_HUB_CACHE`, `HF_TOKEN_PATH` | Where Hugging Face's own tools keep their models and token. |
/// | `HF_HUB_DOWNLOAD_TIMEOUT` | The seconds that a download may stall; 60 by default. |
#[derive(Clone)]
pub struct Local {
    settings: Arc<Settings>,
    engine: Arc<OnceCell<Arc<Mutex<Engine>>>>,
}

impl Local {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            engine: Arc::default(),
        }
    }

    /// Downloads and loads the model now, so that the first request does not wait for that.
    ///
    /// After an error, or if the future is dropped, the next attempt goes on with the download.
    pub async fn load(&self) -> Result<(), Error> {
        self.engine().await.map(drop)
    }

    async fn engine(&self) -> Result<Arc<Mutex<Engine>>, Error> {
        let load = || async {
            Ok(Arc::new(Mutex::new(
                cache::load(self.settings.clone()).await?,
            )))
        };
        self.engine.get_or_try_init(load).await.cloned()
    }
}

#[async_trait]
impl Client for Local {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        prompt::check_documents(&request)?;
        let commands = match request.settings().tool_choice() {
            None | Some(ToolChoice::Auto) => request.commands().to_vec(),
            Some(ToolChoice::None) => Vec::new(),
            Some(_) if request.commands().is_empty() => Vec::new(),
            Some(ToolChoice::Required | ToolChoice::Command(_)) => {
                return Err(Error::setup(
                    "the embedded model cannot be made to call a command: leave the tool choice out",
                ));
            }
        };
        let reply_limit = request
            .settings()
            .max_reply_tokens()
            .map(|tokens| tokens as usize);
        // The worker owns the guard, so the next request waits until a cancelled one has stopped.
        let mut engine = self.engine().await?.lock_owned().await;
        let turns = prompt::turns(&request);
        let (sender, mut pieces) = mpsc::unbounded_channel();
        let answer = worker::run(move |interest| {
            engine.answer(
                &turns,
                &commands,
                reply_limit,
                &|text| drop(sender.send(text.to_owned())),
                interest,
            )
        });
        let stream = async {
            while let Some(text) = pieces.recv().await {
                request.emit(Delta::Text(&text));
            }
        };
        tokio::join!(answer, stream).0
    }

    fn model(&self) -> &str {
        &self.settings.name
    }

    fn provider(&self) -> &str {
        "local"
    }
}

impl fmt::Debug for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local")
            .field("model", &self.settings.name)
            .field("loaded", &self.engine.initialized())
            .finish_non_exhaustive()
    }
}
