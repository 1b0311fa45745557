//! What the host is told while a model is made ready.

use std::sync::Arc;

pub(super) type Observer = Arc<dyn Fn(LocalProgress<'_>) + Send + Sync>;

/// A step in making a [`Local`](crate::Local) model ready. A cached model reports only the last two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LocalProgress<'a> {
    /// A file of weights is arriving. The first report comes before any of it is read.
    #[non_exhaustive]
    Downloading {
        /// The file's name.
        file: &'a str,
        /// The bytes on disk, including those of an earlier attempt.
        received: u64,
        /// The file's size in bytes, if the hub states it.
        total: Option<u64>,
    },
    /// The weights are being converted to the smaller form that is cached.
    #[non_exhaustive]
    Quantizing {
        /// The tensors converted so far.
        done: usize,
        /// The tensors in the model.
        total: usize,
    },
    /// The cached weights are being read into memory.
    Loading,
    /// The model can answer.
    Ready,
}
