//! What Hugging Face's own tools keep on this machine: their settings, a token, and models.

use std::{env, fs, path::PathBuf};

use super::files::is_plain_name;

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether a switch such as `HF_HUB_OFFLINE` is on.
pub(super) fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

/// `HF_TOKEN`, else the token that `hf auth login` saved.
pub(super) fn token() -> Option<String> {
    let saved = || {
        if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
            return None;
        }
        let path = path_in("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?;
        fs::read_to_string(path).ok()
    };
    let token = variable("HF_TOKEN").or_else(saved)?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// The folder of the model's newest revision in their cache. It may lack files.
pub(super) fn snapshot(model: &str) -> Option<PathBuf> {
    let cache = path_in("HF_HUB_CACHE")
        .or_else(|| path_in("HUGGINGFACE_HUB_CACHE"))
        .or_else(|| Some(home()?.join("hub")))?;
    let repository = cache.join(format!("models--{}", model.replace('/', "--")));
    let commit = fs::read_to_string(repository.join("refs").join("main")).ok()?;
    if !is_plain_name(commit.trim()) {
        return None;
    }
    Some(repository.join("snapshots").join(commit.trim()))
}

/// It is under `~/.cache` on every system.
fn home() -> Option<PathBuf> {
    let caches = || path_in("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
    path_in("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

fn path_in(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    match path.strip_prefix("~") {
        Ok(in_home) => Some(dirs::home_dir()?.join(in_home)),
        Err(_) => Some(path),
    }
}
