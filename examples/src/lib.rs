//! What the examples share: the choice of a model, and a plain display of a run.

mod display;
#[cfg(feature = "local")]
pub mod embedded;
#[cfg(all(
    doctest,
    feature = "code",
    feature = "local",
    feature = "mcp",
    feature = "postgres",
    feature = "scripts",
    feature = "sqlite",
    feature = "yaml"
))]
mod manual;

use std::{env, sync::Arc};

pub use display::{confirm, plain, read_line, show};
use fellow::{Client, DEFAULT_MODEL, Error, OpenAi};

/// The model that `FELLOW_MODEL` names as `provider:model`.
///
/// Without that, it is the one that `OPENAI_MODEL`, `OPENAI_BASE_URL` and `OPENAI_API_KEY` name.
/// With the feature `local`, it is the embedded one unless a key or a URL is set.
pub fn client() -> Result<Arc<dyn Client>, Error> {
    if let Some(name) = setting("FELLOW_MODEL") {
        let client = fellow::client_for(&name)?;
        eprintln!(
            "Using the model {}; FELLOW_MODEL sets another",
            client.model()
        );
        return Ok(client);
    }
    #[cfg(feature = "local")]
    if setting("OPENAI_API_KEY").is_none() && setting("OPENAI_BASE_URL").is_none() {
        let client = embedded::client()?;
        eprintln!("Using the embedded model {}", client.model());
        return Ok(Arc::new(client));
    }
    let mut client = OpenAi::builder(setting("OPENAI_MODEL").as_deref().unwrap_or(DEFAULT_MODEL));
    // A small model on a server of your own wanders when it samples. Some hosted ones refuse this.
    if setting("OPENAI_BASE_URL").is_some_and(|url| url.starts_with("http://")) {
        client = client.temperature(0.0);
    }
    let client = client.build()?;
    eprintln!(
        "Using the model {}; OPENAI_MODEL sets another",
        client.model()
    );
    Ok(Arc::new(client))
}

/// The words on the command line, if there are any.
pub fn task() -> Option<String> {
    let task = env::args().skip(1).collect::<Vec<_>>().join(" ");
    if task.is_empty() { None } else { Some(task) }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
