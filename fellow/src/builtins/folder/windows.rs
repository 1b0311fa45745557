//! Who may use a file, on Windows.

use std::{fs::File, io};

/// A new file gets the ACL of its folder, and the standard library can neither read nor set one.
pub(super) fn copy_access(_old: &File, _new: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
