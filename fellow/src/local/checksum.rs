//! Checks a download against the hash that the hub gave for it.

use std::{fs::File, io::Read, path::Path};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{files::cannot_read, worker::Interest};
use crate::error::Error;

const BUFFER_BYTES: usize = 1 << 20;

/// A hash in lowercase hexadecimal.
#[derive(Clone)]
pub(super) enum Checksum {
    /// That of a large file.
    Sha256(String),
    /// That of a file which is kept in Git itself.
    GitBlob(String),
}

impl Checksum {
    /// The hash in an entity tag of the hub, unless it is a tag of another kind.
    pub(super) fn in_tag(tag: &str) -> Option<Self> {
        let hash = tag
            .trim_start_matches("W/")
            .trim_matches('"')
            .to_ascii_lowercase();
        match hash.len() {
            _ if !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => None,
            64 => Some(Self::Sha256(hash)),
            40 => Some(Self::GitBlob(hash)),
            _ => None,
        }
    }

    pub(super) fn is_that_of(&self, path: &Path, interest: &Interest) -> Result<bool, Error> {
        Ok(match self {
            Self::Sha256(hash) => *hash == hash_of(Sha256::new(), path, interest)?,
            Self::GitBlob(hash) => {
                let size = path.metadata().map_err(cannot_read(path))?.len();
                *hash
                    == hash_of(
                        Sha1::new_with_prefix(format!("blob {size}\0")),
                        path,
                        interest,
                    )?
            }
        })
    }
}

fn hash_of(mut hasher: impl Digest, path: &Path, interest: &Interest) -> Result<String, Error> {
    let mut file = File::open(path).map_err(cannot_read(path))?;
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        interest.check()?;
        match file.read(&mut buffer).map_err(cannot_read(path))? {
            0 => {
                return Ok(hasher
                    .finalize()
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect());
            }
            count => hasher.update(&buffer[..count]),
        }
    }
}
