//! `#[command]`, on a fn or on an `impl` block.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Item};

use crate::{function, methods};

pub(crate) fn command(options: TokenStream, item: TokenStream) -> TokenStream {
    let message = match syn::parse2(item.clone()) {
        Ok(Item::Fn(function)) => return function::expand(options, function),
        Ok(Item::Impl(block)) => return methods::expand(options, block),
        Ok(Item::Struct(_) | Item::Enum(_)) => {
            "#[command] goes on a fn or an `impl` block: mark a command's input with \
             `#[fellow::input]`"
        }
        _ => "#[command] goes on a fn with a body, or on an `impl` block",
    };
    let error = Error::new(Span::call_site(), message).into_compile_error();
    quote!(#error #item)
}
