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
mod survey;
mod walk;
mod write;

pub(super) use place::{Folder, Place};
pub(super) use problem::{PathError, Problem};
pub(super) use protection::Rule;
pub(super) use survey::{Stamp, Survey};
pub(super) use walk::{Entry, Omission};
pub(super) use write::MAX_EDITED_BYTES;
#[cfg(feature = "cli")]
pub(crate) use {ignored::Tracked, protection::escaped};
