//! How Fellow introduces itself to a peer.

use rmcp::model::Implementation;

pub(super) fn identity() -> Implementation {
    Implementation::new("fellow", env!("CARGO_PKG_VERSION"))
}
