//! Remembers how a command was encoded for the wire, so that it is encoded once.

use std::sync::OnceLock;

/// One encoding for each dialect that has asked. All runs share them, so reading takes no lock.
#[derive(Default)]
#[cfg_attr(not(feature = "transport"), allow(dead_code))]
pub(crate) struct EncodingCache(OnceLock<Box<Encoding>>);

#[cfg_attr(not(feature = "transport"), allow(dead_code))]
struct Encoding {
    dialect: u64,
    bytes: Box<[u8]>,
    next: EncodingCache,
}

#[cfg_attr(not(feature = "transport"), allow(dead_code))]
impl EncodingCache {
    /// The bytes for `dialect`, a hash of every setting that `encode` depends on.
    pub(crate) fn get_or_encode(&self, dialect: u64, encode: impl Fn() -> Vec<u8>) -> &[u8] {
        let mut cache = self;
        loop {
            let encoding = cache.0.get_or_init(|| {
                Box::new(Encoding {
                    dialect,
                    bytes: encode().into(),
                    next: Self::default(),
                })
            });
            if encoding.dialect == dialect {
                return &encoding.bytes;
            }
            cache = &encoding.next;
        }
    }
}

// A copy is made in order to be changed, so it starts empty.
impl Clone for EncodingCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for EncodingCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
