//! `#[command]`: keeps the fn, and adds a struct of the same name that gives its `Command`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Error, ItemFn, Result, ReturnType, spanned::Spanned};

use crate::{
    fellow_name,
    options::Options,
    signature::{self, Parameter},
};

pub(crate) fn command(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(function) = syn::parse2::<ItemFn>(item.clone()) else {
        let error = Error::new(Span::call_site(), "#[command] goes on a fn").into_compile_error();
        return quote!(#error #item);
    };
    // After a mistake the fn and its struct are still emitted, so that their users add no errors.
    let companion = match constructor(options, &function) {
        Ok(body) => companion(&function, body),
        Err(error) if function.sig.receiver().is_some() => error.into_compile_error(),
        Err(error) => companion(&function, error.into_compile_error()),
    };
    quote!(#item #companion)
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

/// A local name that cannot collide with the user's own.
fn local(name: &str) -> Ident {
    Ident::new(&format!("__fellow_{name}"), Span::mixed_site())
}

/// The path of the support module, placed so that a failed trait check points at `at`.
fn support(at: Span) -> TokenStream {
    let fellow = fellow_name(at);
    quote_spanned!(at=> ::#fellow::__private)
}

fn constructor(options: TokenStream, function: &ItemFn) -> Result<TokenStream> {
    let parameters = signature::parameters(function)?;
    let Options {
        name,
        read_only,
        idempotent,
        timeout_ms,
    } = Options::parse(options, &function.sig.ident)?;
    let description = signature::description(function)?;

    let private = support(Span::call_site());
    let (input, context) = (local("input"), local("context"));
    let mut describe_input = quote!(#private::no_input());
    let (mut needs, mut states, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for (index, parameter) in parameters.into_iter().enumerate() {
        arguments.push(match parameter {
            Parameter::Input(ty) => {
                let private = support(ty.span());
                describe_input = quote_spanned!(ty.span()=> #private::input::<#ty>());
                quote!(#input)
            }
            Parameter::Context(ty) => quote_spanned!(ty.span()=> &#context),
            Parameter::State(ty) => {
                let (private, at) = (support(ty.span()), ty.span());
                let state = format_ident!("{}_{index}", local("state"));
                states.push(quote_spanned!(at=> let #state = #private::state::<#ty>();));
                needs.push(quote!(#state.need()));
                quote!(#state.get(&#context)?)
            }
        });
    }

    let handler = handler(function, &arguments);
    let idempotent = idempotent.then(|| quote!(.idempotent()));
    let read_only = read_only.then(|| quote!(.read_only()));
    let timeout = timeout_ms.map(|ms| quote!(.timeout(::core::time::Duration::from_millis(#ms))));
    Ok(quote! {
        #(#states)*
        #private::command(
            #name,
            &[#(#description),*],
            #describe_input,
            ::std::vec![#(#needs),*],
            move |#input, #context| #handler,
        )
        #idempotent #read_only #timeout
    })
}

fn handler(function: &ItemFn, arguments: &[TokenStream]) -> TokenStream {
    let name = &function.sig.ident;
    let returned = match &function.sig.output {
        ReturnType::Type(_, ty) => ty.span(),
        ReturnType::Default => name.span(),
    };
    let (at_fn, at_return) = (support(name.span()), support(returned));
    let result = Ident::new("__fellow_result", returned);
    let output = quote_spanned!(returned=> #at_return::output(#result));
    match function.sig.asyncness {
        Some(_) => quote_spanned! {name.span()=>
            #at_fn::future_must_be_send(async move {
                let #result = #name(#(#arguments),*).await;
                #output
            })
        },
        None => quote! {
            #at_fn::blocking(move || {
                let #result = #name(#(#arguments),*);
                #output
            })
        },
    }
}
