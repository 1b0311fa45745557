//! What a client keeps from one request of a run to the next.

/// Where a client keeps a run's last request, which its next one most likely extends.
#[derive(Default)]
pub(crate) struct Scratch {
    #[cfg(feature = "transport")]
    pub(crate) last_body: std::sync::Mutex<Option<LastBody>>,
}

/// The body of a request, and the start of it that later requests can take over.
#[cfg(feature = "transport")]
pub(crate) struct LastBody {
    pub(crate) bytes: bytes::Bytes,
    /// A hash of every setting that the encoding of a message depends on.
    pub(crate) dialect: u64,
    /// How many bytes come before the first message.
    pub(crate) head_bytes: usize,
    /// The messages whose bytes no later message changes.
    pub(crate) settled: Vec<crate::message::Message>,
    /// Where their bytes end.
    pub(crate) settled_bytes: usize,
}
