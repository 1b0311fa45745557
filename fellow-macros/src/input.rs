//! `#[input]`: derives what an input needs, through fellow's re-exports.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Item};

use crate::fellow_name;

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    if !matches!(
        syn::parse2(item.clone()),
        Ok(Item::Struct(_) | Item::Enum(_))
    ) {
        let message = "#[fellow::input] goes on a struct or an enum";
        let error = Error::new(Span::call_site(), message).into_compile_error();
        return quote!(#error #item);
    }
    let error = (!options.is_empty()).then(|| {
        let message = "#[fellow::input] takes no options: use #[serde(..)] or #[schemars(..)]";
        Error::new_spanned(options, message).into_compile_error()
    });
    let fellow = fellow_name(Span::call_site());
    let (serde, schemars) = (
        format!("::{fellow}::serde"),
        format!("::{fellow}::schemars"),
    );
    quote! {
        #error
        #[derive(::#fellow::serde::Deserialize, ::#fellow::schemars::JsonSchema)]
        #[serde(crate = #serde)]
        #[schemars(crate = #schemars)]
        #item
    }
}
