//! From a connection string to a connection, as libpq would make it.
//!
//! sqlx reads fewer forms of a string than libpq, ignores an option that it does not know, checks
//! certificates less strictly, and knows only one host. This module makes up for that.

mod advice;
mod hosts;
mod options;
mod syntax;
mod target;
mod tls;

pub(super) use hosts::Hosts;
