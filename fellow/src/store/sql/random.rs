//! Numbers that nobody can guess, and that no two processes share.

use crate::error::{Error, ErrorKind};

pub(in crate::store) fn random_number() -> Result<u64, Error> {
    getrandom::u64().map_err(|error| {
        let message = format!("the system gives no random numbers: {error}");
        Error::new(ErrorKind::Store, message)
    })
}
