//! A project's own commands, policies and clients: finding, scaffolding and building them.

mod build;
mod folders;
mod manifest;
mod modules;
mod overriding;
mod scaffold;
/// The scanner of `commands_in!`.
mod scan {
    fellow_macros::__folder_scanner!();
}
mod source;
mod stamp;

pub(super) use build::build;
pub(super) use folders::Folders;
pub(super) use scaffold::scaffold;

use crate::{Catalog, error::BoxError};

/// Adds a project's custom code to what is built in.
pub(super) type Extension = fn(Catalog) -> Result<Catalog, BoxError>;
