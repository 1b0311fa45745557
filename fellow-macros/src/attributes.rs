//! Reads the attributes that serde and schemars define. They report their own mistakes.

use syn::{Attribute, Expr, ExprLit, Lit, Meta, Token, punctuated::Punctuated};

/// The options in all attributes of this name, such as `default` and `rename = "a"` in `serde`.
pub(crate) fn options(attributes: &[Attribute], name: &str) -> Vec<Meta> {
    let named = attributes.iter().filter(|each| each.path().is_ident(name));
    named.flat_map(|each| nested(&each.meta)).collect()
}

/// The options in the parentheses of one, such as `min = 1` in `range(min = 1)`.
pub(crate) fn nested(option: &Meta) -> Vec<Meta> {
    let Meta::List(list) = option else {
        return Vec::new();
    };
    let options = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
    options.map(Vec::from_iter).unwrap_or_default()
}

pub(crate) fn find<'a>(options: &'a [Meta], name: &str) -> Option<&'a Meta> {
    options.iter().find(|option| option.path().is_ident(name))
}

pub(crate) fn has_any(options: &[Meta], names: &[&str]) -> bool {
    names.iter().any(|name| find(options, name).is_some())
}

/// The expression in `name = expression`.
pub(crate) fn value(option: &Meta) -> Option<&Expr> {
    Some(&option.require_name_value().ok()?.value)
}

/// The string in `name = ".."`.
pub(crate) fn text(option: &Meta) -> Option<&syn::LitStr> {
    match value(option)? {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text),
        _ => None,
    }
}
