//! Tells Fellow what schemars leaves out of a field's schema, by adding `transform`s to the field.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Expr, ExprPath, Field, Meta, parse_quote};

use crate::{
    attributes::{find, has_any, nested, options, text, value},
    paths::support,
};

pub(crate) fn add(field: &mut Field) {
    let serde = options(&field.attrs, "serde");
    let schemars = options(&field.attrs, "schemars");
    if has_any(&serde, &["flatten", "skip", "skip_deserializing"]) {
        return;
    }
    let mut transforms = limits(&schemars, 0);
    transforms.extend(contents(field, &serde, &schemars));
    transforms.extend(default(field, &serde, &schemars));
    for transform in transforms {
        let attribute = parse_quote!(#[schemars(transform = #transform)]);
        field.attrs.push(attribute);
    }
}

/// One transform for each limit among these options, which stand within `levels` of `inner(..)`.
fn limits(options: &[Meta], levels: usize) -> Vec<TokenStream> {
    let private = support(Span::call_site());
    let mut transforms = Vec::new();
    let mut add = |keyword: &str, limit: Option<TokenStream>| {
        transforms.extend(limit.map(|limit| quote!(#private::limit(#levels, #keyword, #limit))));
    };
    for (name, least, most) in [
        ("range", "minimum", "maximum"),
        ("length", "minLength", "maxLength"),
    ] {
        let bounds = find(options, name).map(nested).unwrap_or_default();
        let bound = |side| {
            find(&bounds, side)
                .or(find(&bounds, "equal"))
                .and_then(number)
        };
        add(least, bound("min"));
        add(most, bound("max"));
    }
    let pattern = argument(options, "pattern").or_else(|| argument(options, "regex"));
    add("pattern", pattern.map(|it| quote!((#it).to_string())));
    let contained = argument(options, "contains");
    add(
        "pattern",
        contained.map(|it| quote!(#private::containing(&#it))),
    );
    if let Some(inner) = find(options, "inner") {
        transforms.extend(limits(&nested(inner), levels + 1));
    }
    transforms
}

/// schemars takes a bound as an expression, which may stand in a string.
fn number(bound: &Meta) -> Option<TokenStream> {
    match text(bound) {
        Some(quoted) => Some(quoted.parse::<Expr>().ok()?.into_token_stream()),
        None => Some(value(bound)?.into_token_stream()),
    }
}

/// The expression in `name(pattern = expression)` or in `name(expression)`.
fn argument(options: &[Meta], name: &str) -> Option<Expr> {
    let option = find(options, name)?;
    match find(&nested(option), "pattern").and_then(value) {
        Some(pattern) => Some(pattern.clone()),
        None => option.require_list().ok()?.parse_args().ok(),
    }
}

/// Names the field's real type, if its schema or its decoder is another type's.
fn contents(field: &Field, serde: &[Meta], schemars: &[Meta]) -> Option<TokenStream> {
    let reader = find(serde, "with").or(find(serde, "deserialize_with"));
    if reader.is_none() && !has_any(schemars, &["with"]) {
        return None;
    }
    let reader = reader.and_then(text).map(|path| path.value());
    let reader = reader.unwrap_or_default();
    let private = support(Span::call_site());
    let ty = &field.ty;
    Some(quote!(#private::holds::<#ty>(#reader)))
}

/// Gives the fn that computes the field's default, if the schema shows just what that returns.
fn default(field: &Field, serde: &[Meta], schemars: &[Meta]) -> Option<TokenStream> {
    let shown_otherwise = ["with", "serialize_with", "skip_serializing"];
    if has_any(serde, &shown_otherwise) || has_any(schemars, &["default", "serialize_with"]) {
        return None;
    }
    let ty = &field.ty;
    let compute = match text(find(serde, "default")?) {
        Some(path) => path.parse::<ExprPath>().ok()?.into_token_stream(),
        None => quote!(<#ty>::default),
    };
    let private = support(Span::call_site());
    Some(quote!(#private::default_from(|| {
        #[allow(unused_imports)]
        use #private::NotSerializable as _;
        #private::FieldDefault::<#ty>(#compute()).to_json()
    })))
}
