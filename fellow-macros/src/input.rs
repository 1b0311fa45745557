//! `#[input]`: derives what an input needs, through fellow's re-exports.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Attribute, Data, DeriveInput, Error, Expr, ExprLit, Field, Lit, LitStr, Result, Type,
    parse_quote,
    spanned::Spanned,
    visit_mut::{self, VisitMut},
};

use crate::{
    fellow_name, marks, names,
    paths::support,
    types::{argument_of, is_plain_name, mentions, needs_a_feature},
};

/// With one of these, a type need not have serde's and schemars' traits itself.
const READ_OTHERWISE: &[&str] = &[
    "deserialize_with",
    "from",
    "remote",
    "schema_with",
    "skip",
    "skip_deserializing",
    "try_from",
    "with",
];

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let parsed = syn::parse2(item.clone()).map_err(|_| {
        let message = "#[fellow::input] goes on a struct or an enum: mark a fn with `#[command]`";
        Error::new(Span::call_site(), message)
    });
    let mut expanded = parsed.and_then(derive).unwrap_or_else(|error| {
        let error = error.into_compile_error();
        quote!(#error #item)
    });
    if !options.is_empty() {
        let message = "#[fellow::input] takes no options: use #[serde(..)] or #[schemars(..)]";
        expanded.extend(Error::new_spanned(options, message).into_compile_error());
    }
    expanded
}

pub(crate) fn derive(mut item: DeriveInput) -> Result<TokenStream> {
    let fellow = fellow_name(Span::call_site());
    let has_own_rules = is_read_otherwise(&item.attrs);
    let is_generic = !item.generics.params.is_empty();
    let mut checks = names::constant(&item).unwrap_or_default();
    let mut adjust = |field: &mut Field, is_covered: bool| -> Result<()> {
        keep_doc_comment_whole(&mut field.attrs);
        offer_null_if_it_differs(field);
        mark_flattened_option(field);
        let is_covered = is_covered || is_read_otherwise(&field.attrs);
        marks::add(field);
        if is_covered {
            return Ok(());
        }
        refuse_references(&field.ty)?;
        if !is_generic && !name_missing_features(field) {
            checks.extend(check(&field.ty));
        }
        Ok(())
    };
    match &mut item.data {
        Data::Struct(data) => {
            for field in &mut data.fields {
                adjust(field, has_own_rules)?;
            }
        }
        Data::Enum(data) => {
            for variant in &mut data.variants {
                keep_doc_comment_whole(&mut variant.attrs);
                let is_covered = has_own_rules || is_read_otherwise(&variant.attrs);
                for field in &mut variant.fields {
                    adjust(field, is_covered)?;
                }
            }
        }
        Data::Union(data) => {
            let message = "#[fellow::input] goes on a struct or an enum";
            return Err(Error::new_spanned(data.union_token, message));
        }
    }

    let mut derives = Vec::new();
    if !has_word(&item.attrs, "derive", &["Deserialize"]) {
        derives.push(quote!(::#fellow::serde::Deserialize));
    }
    if !has_word(&item.attrs, "derive", &["JsonSchema"]) {
        derives.push(quote!(::#fellow::schemars::JsonSchema));
    }
    if derives.is_empty() {
        return Ok(quote!(#checks #item));
    }
    let serde = format!("::{fellow}::serde");
    let schemars = format!("::{fellow}::schemars");
    item.attrs.push(parse_quote!(#[serde(crate = #serde)]));
    item.attrs
        .push(parse_quote!(#[schemars(crate = #schemars)]));
    Ok(quote!(#checks #[derive(#(#derives),*)] #item))
}

/// Whether an attribute of this name has one of these words in it.
fn has_word(attributes: &[Attribute], name: &str, words: &[&str]) -> bool {
    let is_listed = |found: &Ident| words.iter().any(|word| found == word);
    let mut named = attributes.iter().filter(|each| each.path().is_ident(name));
    named.any(|each| mentions(each.meta.to_token_stream(), &is_listed))
}

fn is_read_otherwise(attributes: &[Attribute]) -> bool {
    has_word(attributes, "serde", READ_OTHERWISE)
        || has_word(attributes, "schemars", READ_OTHERWISE)
        || has_word(attributes, "cfg", &["cfg"])
        || has_word(attributes, "cfg_attr", &["cfg_attr"])
}

/// schemars would take a first line that starts with `#` for a title.
fn keep_doc_comment_whole(attributes: &mut Vec<Attribute>) {
    let mut lines = Vec::new();
    for doc in attributes.iter().filter(|each| each.path().is_ident("doc")) {
        let value = doc.meta.require_name_value().map(|pair| &pair.value);
        let Ok(Expr::Lit(ExprLit {
            lit: Lit::Str(line),
            ..
        })) = value
        else {
            return;
        };
        let line = line.value();
        lines.push(line.strip_prefix(' ').unwrap_or(&line).to_owned());
    }
    let text = lines.join("\n");
    let text = text.trim();
    if text.starts_with('#') && !has_word(attributes, "schemars", &["title", "description"]) {
        attributes.push(parse_quote!(#[schemars(title = "", description = #text)]));
    }
}

/// In an `Option<Option<T>>`, null and absence differ, which its schema does not show.
fn offer_null_if_it_differs(field: &mut Field) {
    let inner = argument_of(&field.ty, "Option");
    if inner.is_some_and(|inner| argument_of(inner, "Option").is_some()) {
        let marker = parse_quote!(#[schemars(extend("x-unshown-default" = true))]);
        field.attrs.push(marker);
    }
}

/// schemars runs no `transform` on a flattened field, so the mark comes with another type.
fn mark_flattened_option(field: &mut Field) {
    if has_word(&field.attrs, "serde", &["flatten"])
        && !is_read_otherwise(&field.attrs)
        && let Some(inner) = argument_of(&field.ty, "Option")
    {
        let private = support(Span::call_site());
        let marked = quote!(::core::option::Option<#private::Flattened<#inner>>).to_string();
        // `$crate` does not survive in a string.
        if !marked.contains('$') {
            field.attrs.push(parse_quote!(#[schemars(with = #marked)]));
        }
    }
}

fn refuse_references(ty: &Type) -> Result<()> {
    struct Finder(Option<Span>);
    impl VisitMut for Finder {
        fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
            self.0.get_or_insert(reference.span());
        }
    }
    let mut finder = Finder(None);
    finder.visit_type_mut(&mut ty.clone());
    match finder.0 {
        Some(at) => Err(Error::new(
            at,
            "an input owns its values: write `String` for `&str`",
        )),
        None => Ok(()),
    }
}

/// Has the schema of a date, a decimal or the like come through a wrapper whose error names the
/// feature to turn on. False if the field has no such type.
fn name_missing_features(field: &mut Field) -> bool {
    struct Wrapper(bool);
    impl VisitMut for Wrapper {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            if !needs_a_feature(ty) {
                return visit_mut::visit_type_mut(self, ty);
            }
            let private = support(ty.span());
            *ty = parse_quote!(#private::Described<#ty>);
            self.0 = true;
        }
    }
    let mut wrapper = Wrapper(false);
    let mut wrapped = field.ty.clone();
    wrapper.visit_type_mut(&mut wrapped);
    let written = wrapped.to_token_stream().to_string();
    // `$crate` does not survive in a string.
    if !wrapper.0 || written.contains('$') {
        return false;
    }
    let with = LitStr::new(&written, field.ty.span());
    field.attrs.push(parse_quote!(#[schemars(with = #with)]));
    true
}

/// Makes the first error for a field's own type one that names the fix.
fn check(ty: &Type) -> Option<TokenStream> {
    let tokens = ty.to_token_stream();
    let is_users = mentions(tokens.clone(), &|name| !is_plain_name(name));
    if !is_users || mentions(tokens, &|name| name == "Self") {
        return None;
    }
    let private = support(ty.span());
    Some(quote_spanned!(ty.span()=> const _: () = #private::field::<#ty>();))
}
