//! `#[command]` on an `impl` block: keeps the block, and lets its type convert into a `Registry`.

use std::collections::HashSet;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Attribute, Error, ImplItem, ImplItemFn, ItemImpl, Meta, Path, Result, parse_quote,
    spanned::Spanned,
};

use crate::{
    constructor::{Callee, Constructor, Reconciler},
    fellow_name,
    options::Options,
    paths::{local, support},
    signature::{self, Parameter},
};

pub(crate) fn expand(options: TokenStream, mut block: ItemImpl) -> TokenStream {
    // After a mistake the type still converts, so that its users add no errors.
    let body = additions(options, &block).unwrap_or_else(Error::into_compile_error);
    let conversion = conversion(&block, body);
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item {
            method.attrs.retain(|attribute| !is_command(attribute));
            signature::remove_field_attributes(&mut method.sig);
        }
    }
    quote!(#block #conversion)
}

fn is_command(attribute: &Attribute) -> bool {
    let last = attribute.path().segments.last();
    last.is_some_and(|segment| segment.ident == "command")
}

fn conditions(attributes: &[Attribute]) -> Vec<&Attribute> {
    let all = attributes.iter();
    all.filter(|each| each.path().is_ident("cfg")).collect()
}

fn methods(block: &ItemImpl) -> impl Iterator<Item = &ImplItemFn> {
    block.items.iter().filter_map(|item| match item {
        ImplItem::Fn(method) => Some(method),
        _ => None,
    })
}

fn conversion(block: &ItemImpl, additions: TokenStream) -> TokenStream {
    let mut generics = block.generics.clone();
    for parameter in block.generics.type_params() {
        let name = &parameter.ident;
        let shared = parse_quote!(#name: ::core::marker::Send + ::core::marker::Sync + 'static);
        generics.make_where_clause().predicates.push(shared);
    }
    for parameter in block.generics.lifetimes() {
        let name = &parameter.lifetime;
        let lasting = parse_quote!(#name: 'static);
        generics.make_where_clause().predicates.push(lasting);
    }
    let (parameters, _, bounds) = generics.split_for_impl();
    let ty = &block.self_ty;
    let private = support(Span::call_site());
    let fellow = fellow_name(Span::call_site());
    let this = local("this");
    let registry = local("registry");
    quote! {
        impl #parameters #private::InCommandsMacroOrOneCommandImpl for #ty #bounds {
            #[allow(unused_variables, unused_mut)]
            fn commands(#this: ::std::sync::Arc<Self>) -> ::#fellow::Registry {
                let mut #registry = ::#fellow::Registry::new();
                #additions
                #registry
            }
        }
    }
}

/// The statements that add each marked method to the registry.
fn additions(options: TokenStream, block: &ItemImpl) -> Result<TokenStream> {
    if !options.is_empty() {
        let message = "`#[command]` on an `impl` block takes no options: put them on each method";
        return Err(Error::new_spanned(options, message));
    }
    let registry = local("registry");
    let mut names = HashSet::new();
    let mut additions = TokenStream::new();
    for method in methods(block) {
        let Some(attribute) = method.attrs.iter().find(|each| is_command(each)) else {
            continue;
        };
        let options = match &attribute.meta {
            Meta::Path(_) => TokenStream::new(),
            other => other.require_list()?.tokens.clone(),
        };
        let options = Options::parse(options, &method.sig)?;
        let conditions = conditions(&method.attrs);
        if conditions.is_empty() && !names.insert(options.name.clone()) {
            let message = "another method has this command's name: change one `name = \"..\"`";
            return Err(Error::new_spanned(attribute, message));
        }
        let command = constructor(block, method, &options)?;
        additions.extend(quote!(#(#conditions)* #registry.add({ #command });));
    }
    if additions.is_empty() {
        let message = "put `#[command]` on each method that a model may call, too";
        return Err(Error::new(Span::call_site(), message));
    }
    Ok(additions)
}

fn constructor(block: &ItemImpl, method: &ImplItemFn, options: &Options) -> Result<TokenStream> {
    let parameters = signature::parameters(&method.sig)?;
    let reconciler = match &options.reconcile {
        Some(path) => Some(reconciler(block, path, &parameters)?),
        None => None,
    };
    let mut outer_types: Vec<Ident> = vec![Ident::new("Self", Span::call_site())];
    outer_types.extend(block.generics.type_params().map(|each| each.ident.clone()));
    outer_types.extend(block.generics.const_params().map(|each| each.ident.clone()));
    let constructor = Constructor {
        callee: Callee::new(path_of(block, method), &method.sig, parameters),
        description: signature::description(&method.attrs, &method.sig.ident)?,
        options,
        reconciler,
        outer_types,
    };
    constructor.expand()
}

fn path_of(block: &ItemImpl, method: &ImplItemFn) -> TokenStream {
    let name = &method.sig.ident;
    match &block.trait_ {
        Some((implemented, _)) => quote_spanned!(name.span()=> <Self as #implemented>::#name),
        None => quote_spanned!(name.span()=> Self::#name),
    }
}

/// `Self::find` and `find` name a method of this block, if it has one of that name.
fn reconciler<'a>(
    block: &'a ItemImpl,
    path: &'a Path,
    of_command: &[Parameter<'a>],
) -> Result<Reconciler<'a>> {
    let segments = Vec::from_iter(path.segments.iter().map(|segment| &segment.ident));
    let own_name = match &*block.self_ty {
        syn::Type::Path(ty) => ty.path.segments.last().map(|segment| &segment.ident),
        _ => None,
    };
    let is_on_self = matches!(segments[..], [ty, _] if ty == "Self" || Some(ty) == own_name);
    let is_named = |method: &&ImplItemFn| segments.last() == Some(&&method.sig.ident);
    if (is_on_self || segments.len() == 1)
        && let Some(method) = methods(block).find(is_named)
    {
        if method.sig.asyncness.is_none() {
            let message = "make this fn `async`, since `reconcile` names it";
            return Err(Error::new(method.sig.span(), message));
        }
        let parameters = signature::parameters_after(&method.sig, of_command)?;
        let callee = Callee::new(path_of(block, method), &method.sig, parameters);
        return Ok(Reconciler::Known(callee));
    }
    let mut parameters = of_command.to_vec();
    if !is_on_self {
        parameters.retain(|parameter| !matches!(parameter, Parameter::Receiver(_)));
    }
    if is_on_self || parameters.iter().any(Parameter::is_field) {
        return Ok(Reconciler::Known(Callee::like(path, &parameters)));
    }
    Ok(Reconciler::ByTypes(path))
}
