//! The workspace's folder: what a path in it means, and whether it may be used.

mod file;
mod ignored;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod place;
mod problem;
mod protection;
mod resolve;
mod walk;
mod write;

#[cfg(feature = "cli")]
pub(crate) use ignored::Tracked;
pub(super) use place::{Folder, Place};
pub(super) use problem::{PathError, Problem};
pub(super) use protection::Rule;
pub(super) use walk::{Entry, Omission};
pub(super) use write::MAX_EDITED_BYTES;
