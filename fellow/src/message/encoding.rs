//! Remembers how a message was encoded for the wire.

use std::sync::{Arc, Mutex};

use crate::sync::lock;

/// A message's encodings, one for each dialect that has asked for it.
#[derive(Default)]
#[cfg_attr(not(feature = "transport"), allow(dead_code))]
pub(crate) struct Encodings(Mutex<Vec<(u64, Arc<[u8]>)>>);

#[cfg_attr(not(feature = "transport"), allow(dead_code))]
impl Encodings {
    /// The bytes for `dialect`, a hash of every setting that `encode` depends on.
    pub(crate) fn get_or_encode(&self, dialect: u64, encode: impl Fn() -> Vec<u8>) -> Arc<[u8]> {
        let mut known = lock(&self.0);
        if let Some((_, bytes)) = known.iter().find(|(key, _)| *key == dialect) {
            return bytes.clone();
        }
        let bytes: Arc<[u8]> = encode().into();
        known.reserve_exact(1);
        known.push((dialect, bytes.clone()));
        bytes
    }

    /// Frees them, for a caller that has a copy of its own.
    pub(crate) fn forget(&self) {
        *lock(&self.0) = Vec::new();
    }
}

// A copy is made in order to be changed, so it starts empty.
impl Clone for Encodings {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Encodings {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
