//! The files in a model's folder.

use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::Path,
};

use serde::{Deserialize, de::DeserializeOwned};

use crate::error::{BoxError, Error};

pub(super) const CONFIG: &str = "config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(super) const CHAT_TEMPLATE: &str = "chat_template.jinja";
pub(super) const WEIGHT_INDEX: &str = "model.safetensors.index.json";
/// The files of a model besides its weights.
pub(super) const SMALL_FILES: [&str; 5] = [
    CONFIG,
    TOKENIZER,
    TOKENIZER_CONFIG,
    CHAT_TEMPLATE,
    WEIGHT_INDEX,
];
const WEIGHTS: &str = "model.safetensors";

/// The names of the files that hold the weights: one, or the shards that an index lists.
pub(super) fn weight_files(folder: &Path) -> Result<BTreeSet<String>, Error> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }

    let path = folder.join(WEIGHT_INDEX);
    if !path.exists() {
        return Ok([WEIGHTS.to_owned()].into());
    }
    let names: BTreeSet<_> = read_json::<Index>(&path)?
        .weight_map
        .into_values()
        .collect();
    match names
        .iter()
        .find(|name| !is_plain_name(name) || !name.ends_with(".safetensors"))
    {
        Some(name) => Err(cannot_read(&path)(format!(
            "`{name}` is not a safetensors file name"
        ))),
        None => Ok(names),
    }
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = fs::read(path).map_err(cannot_read(path))?;
    serde_json::from_slice(&bytes).map_err(cannot_read(path))
}

pub(super) fn cannot_read<E: Into<BoxError>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |error| {
        Error::setup(format!("cannot read the model's file {}", path.display())).with_source(error)
    }
}

pub(super) fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| {
        let path = path.display();
        Error::setup(format!("cannot write {path} in the model cache")).with_source(error)
    }
}

/// Whether this is safe as one segment of both a path and a URL.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
