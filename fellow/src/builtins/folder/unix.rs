//! Who may use a file, on Unix.

use std::{
    fs::File,
    io,
    os::unix::fs::{MetadataExt, fchown},
};

use xattr::FileExt;

/// Linux keeps a file's ACL in an extended attribute of this namespace.
const ACCESS_NAMESPACE: &[u8] = b"system.";

/// Gives a new file the owner, group, mode, ACL and other extended attributes of an old one.
pub(super) fn copy_access(old: &File, new: &File) -> io::Result<()> {
    let access = old.metadata()?;
    let own = new.metadata()?;
    if own.uid() != access.uid() || own.gid() != access.gid() {
        fchown(new, Some(access.uid()), Some(access.gid()))?;
    }
    // The new file may have inherited an ACL from its folder, which the old one does not have.
    for name in new.list_xattr().into_iter().flatten() {
        if name.as_encoded_bytes().starts_with(ACCESS_NAMESPACE) {
            new.remove_xattr(name)?;
        }
    }
    for name in old.list_xattr().into_iter().flatten() {
        let value = old.get_xattr(&name)?;
        if let Some(value) = &value
            && new.get_xattr(&name)?.as_ref() != Some(value)
        {
            new.set_xattr(&name, value)?;
        }
    }
    new.set_permissions(access.permissions())
}
