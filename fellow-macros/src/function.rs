//! `#[command]` on a fn: keeps the fn, and adds a struct of the same name that gives its `Command`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Error, ItemFn, Result};

use crate::{
    constructor::{Callee, Constructor, Reconciler},
    fellow_name,
    options::Options,
    signature::{self, Parameter},
    types::mentions,
};

pub(crate) fn expand(options: TokenStream, mut function: ItemFn) -> TokenStream {
    let signature = &function.sig;
    let is_in_impl =
        signature.receiver().is_some() || mentions(signature.to_token_stream(), &|n| n == "Self");
    // After a mistake the fn and its struct are still emitted, so that their users add no errors.
    let beside = if is_in_impl {
        let message = "put `#[command]` on this method's `impl` block too";
        Error::new(signature.ident.span(), message).into_compile_error()
    } else {
        let body = constructor(options, &function).unwrap_or_else(Error::into_compile_error);
        companion(&function, body)
    };
    signature::remove_field_attributes(&mut function.sig);
    quote!(#function #beside)
}

fn constructor(options: TokenStream, function: &ItemFn) -> Result<TokenStream> {
    let signature = &function.sig;
    let parameters = signature::parameters(signature)?;
    let options = Options::parse(options, signature)?;
    let has_fields = parameters.iter().any(Parameter::is_field);
    let reconciler = options.reconcile.as_ref().map(|path| {
        if has_fields {
            Reconciler::Known(Callee::like(path, &parameters))
        } else {
            Reconciler::ByTypes(path)
        }
    });
    let name = &signature.ident;
    let constructor = Constructor {
        callee: Callee::new(quote!(#name), signature, parameters),
        description: signature::description(&function.attrs, name)?,
        options: &options,
        reconciler,
        outer_types: Vec::new(),
    };
    constructor.expand()
}

fn companion(function: &ItemFn, body: TokenStream) -> TokenStream {
    let name = &function.sig.ident;
    // A folder's commands are listed from outside their files, where a private one is out of reach.
    let visibility = match &function.vis {
        syn::Visibility::Inherited => quote!(pub(crate)),
        declared => quote!(#declared),
    };
    let fellow = fellow_name(Span::call_site());
    let doc = format!("Gives the command for the fn `{name}`.");
    quote! {
        #[doc = #doc]
        #[allow(non_camel_case_types, dead_code)]
        #[derive(::core::fmt::Debug)]
        #visibility struct #name {}

        impl #name {
            #[doc = #doc]
            #[allow(dead_code)]
            #visibility fn command() -> ::#fellow::Command {
                #body
            }
        }
    }
}
