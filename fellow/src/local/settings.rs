//! The options of an embedded model, once they are checked.

use std::path::PathBuf;

use super::{hub::Hub, progress::Observer};

/// Where a model's files come from.
#[derive(Debug)]
pub(super) enum Source {
    Hub(String),
    Folder(PathBuf),
}

/// Sizes in tokens.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) window: usize,
    pub(super) reply: usize,
}

/// The options, with their defaults filled in.
pub(super) struct Settings {
    pub(super) name: String,
    pub(super) source: Source,
    pub(super) cache_dir: PathBuf,
    pub(super) hub: Hub,
    pub(super) limits: Limits,
    pub(super) observer: Observer,
}
