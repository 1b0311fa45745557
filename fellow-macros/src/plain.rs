//! Parameters with `#[arg]`, which become the fields of an input struct.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Error, Meta, Pat, PatType, Result, Type, parse_quote_spanned, spanned::Spanned,
};

use crate::{
    input, names,
    types::{argument_of, bare, is_named, mentions},
};

#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub(crate) name: &'a Ident,
    attributes: Vec<&'a Attribute>,
    /// The type in the struct, which owns what the parameter may borrow.
    owned: Type,
    passing: Passing,
}

#[derive(Clone, Copy)]
enum Passing {
    Moved,
    Borrowed,
    /// `Option<&T>`
    OptionBorrowed,
    /// `Option<&str>` and the like
    OptionDereferenced,
}

pub(crate) fn is_marker(attribute: &Attribute) -> bool {
    attribute.path().is_ident("arg")
}

/// Whether it belongs to the field, and would be an error on the parameter.
pub(crate) fn is_for_field(attribute: &Attribute) -> bool {
    let mut names = ["doc", "serde", "schemars"].iter();
    names.any(|name| attribute.path().is_ident(name))
}

impl<'a> Field<'a> {
    pub(crate) fn new(parameter: &'a PatType) -> Result<Self> {
        let mut markers = parameter.attrs.iter().filter(|each| is_marker(each));
        if let Some(marker) = markers.find(|each| !matches!(each.meta, Meta::Path(_))) {
            let message = "`#[arg]` takes no options: use a doc comment, `#[serde(default = \"..\")]` \
                           or `#[schemars(range(..))]` beside it";
            return Err(Error::new_spanned(marker, message));
        }
        let Pat::Ident(pattern) = &*parameter.pat else {
            let message =
                "give this parameter a plain name: it is the field that the model fills in";
            return Err(Error::new_spanned(&parameter.pat, message));
        };
        let (owned, passing) = ownership(&parameter.ty)?;
        Ok(Self {
            name: &pattern.ident,
            attributes: parameter.attrs.iter().filter(|a| is_for_field(a)).collect(),
            owned,
            passing,
        })
    }

    /// The name under which a model writes it, if that can be told.
    pub(crate) fn written_name(&self) -> Option<String> {
        let attributes = Vec::from_iter(self.attributes.iter().copied().cloned());
        names::of_field(self.name, &attributes, "")
    }

    /// The argument for the parameter.
    pub(crate) fn taken_from(&self, input: &Ident) -> TokenStream {
        let name = self.name;
        match self.passing {
            Passing::Moved => quote!(#input.#name),
            Passing::Borrowed => quote!(&#input.#name),
            Passing::OptionBorrowed => quote!(#input.#name.as_ref()),
            Passing::OptionDereferenced => quote!(#input.#name.as_deref()),
        }
    }
}

fn ownership(ty: &Type) -> Result<(Type, Passing)> {
    let optional = argument_of(ty, "Option");
    let Type::Reference(reference) = bare(optional.unwrap_or(ty)) else {
        return Ok((ty.clone(), Passing::Moved));
    };
    if reference.mutability.is_some() {
        let message = "take this by value: nobody would see a change to the model's argument";
        return Err(Error::new_spanned(ty, message));
    }
    let at = ty.span();
    let (owned, passing): (Type, _) = match bare(&reference.elem) {
        Type::Slice(slice) => {
            let item = &slice.elem;
            let list = parse_quote_spanned!(at=> ::std::vec::Vec<#item>);
            (list, Passing::OptionDereferenced)
        }
        text if is_named(text, &["str"]) => (
            parse_quote_spanned!(at=> ::std::string::String),
            Passing::OptionDereferenced,
        ),
        path if is_named(path, &["Path"]) => (
            parse_quote_spanned!(at=> ::std::path::PathBuf),
            Passing::OptionDereferenced,
        ),
        other => (other.clone(), Passing::OptionBorrowed),
    };
    if optional.is_none() {
        return Ok((owned, Passing::Borrowed));
    }
    Ok((parse_quote_spanned!(at=> Option<#owned>), passing))
}

/// The struct's definition, and its type. It is generic over the fields that name `outer_types`.
pub(crate) fn input_struct(
    fields: &[&Field<'_>],
    outer_types: &[Ident],
) -> Result<(TokenStream, TokenStream)> {
    let name = Ident::new("__FellowInput", Span::call_site());
    let mut type_parameters = Vec::new();
    let mut type_arguments = Vec::new();
    let mut definitions = Vec::new();
    for field in fields {
        let mut ty = field.owned.to_token_stream();
        if mentions(ty.clone(), &|name| outer_types.contains(name)) {
            let parameter = format_ident!("__Field{}", type_parameters.len());
            type_arguments.push(std::mem::replace(&mut ty, quote!(#parameter)));
            type_parameters.push(parameter);
        }
        let attributes = &field.attributes;
        let name = field.name;
        definitions.push(quote_spanned!(name.span()=> #(#attributes)* #name: #ty));
    }
    let item = syn::parse2(quote!(struct #name<#(#type_parameters),*> { #(#definitions),* }))?;
    Ok((input::derive(item)?, quote!(#name<#(#type_arguments),*>)))
}
