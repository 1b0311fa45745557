//! The names by which expansions reach fellow.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

use crate::fellow_name;

/// A local name that cannot collide with the user's own.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(&format!("__fellow_{name}"), Span::mixed_site())
}

/// The path of the support module, placed so that a failed trait check points at `at`.
pub(crate) fn support(at: Span) -> TokenStream {
    let fellow = fellow_name(at);
    quote_spanned!(at=> ::#fellow::__private)
}
