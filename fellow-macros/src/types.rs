//! What can be told about a type from how it is written.

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::{GenericArgument, PathArguments, PathSegment, Type};

/// The standard library's types that have no named fields for a model to fill in.
const PLAIN: &[&str] = &[
    "Option", "Path", "PathBuf", "String", "Vec", "bool", "char", "f32", "f64", "i128", "i16",
    "i32", "i64", "i8", "isize", "str", "u128", "u16", "u32", "u64", "u8", "usize",
];
/// Well-known types that have a schema only with one of schemars' features, or none at all.
const NEED_A_FEATURE: &[&str] = &[
    "BigDecimal",
    "Date",
    "DateTime",
    "Decimal",
    "NaiveDate",
    "NaiveDateTime",
    "NaiveTime",
    "OffsetDateTime",
    "Timestamp",
    "Url",
    "Uuid",
    "Zoned",
];

/// The type without the parentheses or the invisible group around it.
pub(crate) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(parenthesized) => bare(&parenthesized.elem),
        _ => ty,
    }
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match bare(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

pub(crate) fn is_named(ty: &Type, names: &[&str]) -> bool {
    last_segment(ty).is_some_and(|last| names.iter().any(|name| last.ident == name))
}

/// The `T` of `Name<T>`.
pub(crate) fn argument_of<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let last = last_segment(ty)?;
    match &last.arguments {
        PathArguments::AngleBracketed(list) if last.ident == name => match list.args.first()? {
            GenericArgument::Type(inner) => Some(inner),
            _ => None,
        },
        _ => None,
    }
}

/// Whether it is one value, such as a number, a text or a list, and not a set of fields.
pub(crate) fn is_plain(ty: &Type) -> bool {
    matches!(bare(ty), Type::Tuple(_) | Type::Array(_) | Type::Slice(_)) || is_named(ty, PLAIN)
}

pub(crate) fn is_plain_name(name: &Ident) -> bool {
    PLAIN.iter().any(|plain| name == plain)
}

pub(crate) fn needs_a_feature(ty: &Type) -> bool {
    is_named(ty, NEED_A_FEATURE)
}

/// Whether any name in the tokens passes the test.
pub(crate) fn mentions(tokens: TokenStream, is_meant: &dyn Fn(&Ident) -> bool) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => is_meant(&name),
        TokenTree::Group(group) => mentions(group.stream(), is_meant),
        _ => false,
    })
}
