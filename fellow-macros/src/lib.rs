//! The procedural macros of `fellow`, which re-exports and documents them.

mod attributes;
mod constructor;
mod expand;
mod folder;
mod function;
mod input;
mod listed;
mod marks;
mod methods;
mod names;
mod options;
mod paths;
mod plain;
#[allow(dead_code, reason = "the binary reads the rest of what it finds")]
mod scan;
mod signature;
mod types;

use proc_macro::TokenStream;
use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span};

#[allow(missing_docs, reason = "documented where fellow re-exports it")]
#[proc_macro_attribute]
pub fn command(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::command(options.into(), item.into()).into()
}

#[allow(missing_docs, reason = "documented where fellow re-exports it")]
#[proc_macro_attribute]
pub fn input(options: TokenStream, item: TokenStream) -> TokenStream {
    input::expand(options.into(), item.into()).into()
}

#[allow(missing_docs, reason = "documented where fellow re-exports it")]
#[proc_macro]
pub fn commands_in(folder: TokenStream) -> TokenStream {
    folder::expand(folder.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

#[doc(hidden)]
#[proc_macro]
pub fn listed_command(entry: TokenStream) -> TokenStream {
    listed::expand(entry.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// The source of the folder scanner, for the `fellow` binary.
#[doc(hidden)]
#[proc_macro]
pub fn __folder_scanner(_: TokenStream) -> TokenStream {
    include_str!("scan.rs").parse().unwrap_or_default()
}

/// The name under which the user's crate knows fellow.
fn fellow_name(span: Span) -> Ident {
    match crate_name("fellow") {
        Ok(FoundCrate::Name(name)) => Ident::new(&name, span),
        Ok(FoundCrate::Itself) | Err(_) => Ident::new("fellow", span),
    }
}
