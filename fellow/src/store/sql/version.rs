//! Refuses tables that a later Fellow has migrated.

use crate::error::{Error, ErrorKind};

pub(in crate::store) fn check_version(place: &str, found: i64, known: i64) -> Result<(), Error> {
    if found == known {
        return Ok(());
    }
    let message = format!(
        "the tables in {place} have version {found}, and this Fellow reads version {known}; \
         a newer Fellow is needed"
    );
    Err(Error::new(ErrorKind::Unreadable, message))
}
