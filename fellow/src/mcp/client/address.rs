//! Where a server is.

use super::{child::Program, endpoint::Endpoint};

#[derive(Clone)]
pub(super) enum Address {
    Stdio(Program),
    Http(Endpoint),
}
