//! Ranks commands by how well their words match a query.

mod index;
mod terms;

pub(super) use index::Index;
