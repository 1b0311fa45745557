//! The project that the binary was started in: its config, its secrets, and what it may do.

pub(super) mod consent;
mod layout;
mod open;
mod redact;
mod root;
mod secrets;
pub(super) mod secrets_file;
mod trust;
pub(super) mod user_config;

pub(super) use layout::{CONFIG_FILE, Kind, manifest_path};
pub(super) use open::Project;
pub(super) use redact::Redactor;
pub(super) use secrets::Secrets;
pub(super) use trust::{Standing, Watch};
