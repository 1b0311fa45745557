//! The names under which a model writes a struct's fields, and the check of `distinct_by`.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Attribute, Data, DeriveInput, Error, LitStr, Meta, Result, ext::IdentExt};

use crate::{
    attributes::{find, has_any, nested, options, text},
    paths::support,
    signature::Parameter,
};

/// With one of these options, a struct's fields are not just those that it lists.
const OTHER_FIELDS: &[&str] = &[
    "extend",
    "from",
    "remote",
    "schema_with",
    "tag",
    "transform",
    "transparent",
    "try_from",
    "with",
];

/// Gives the type a constant with its fields' names, by which `distinct_by` is checked.
pub(crate) fn constant(item: &DeriveInput) -> Option<TokenStream> {
    let names = of(item)?;
    let ty = &item.ident;
    let (parameters, arguments, bounds) = item.generics.split_for_impl();
    Some(quote! {
        #[allow(dead_code, deprecated)]
        impl #parameters #ty #arguments #bounds {
            #[doc(hidden)]
            pub const __FELLOW_FIELDS: ::core::option::Option<&'static [&'static str]> =
                ::core::option::Option::Some(&[#(#names),*]);
        }
    })
}

/// An item that does not compile if the type's [constant] lacks this name.
pub(crate) fn check_in(ty: &TokenStream, name: &LitStr) -> TokenStream {
    let private = support(name.span());
    let message = format!(
        "the input has no field `{}`: name it as the model writes it, after any `rename`",
        name.value()
    );
    quote_spanned! {name.span()=>
        const _: () = {
            #[allow(unused_imports)]
            use #private::UnknownFields as _;
            ::core::assert!(#private::may_have_field(<#ty>::__FELLOW_FIELDS, #name), "{}", #message);
        };
    }
}

/// Fails if one of the names is not that of a parameter with `#[arg]`.
pub(crate) fn check_among_parameters(names: &[LitStr], parameters: &[Parameter<'_>]) -> Result<()> {
    let fields = parameters.iter().filter_map(|parameter| match parameter {
        Parameter::Field(field) => Some(field.written_name()),
        _ => None,
    });
    let Some(fields) = fields.collect::<Option<Vec<String>>>() else {
        return Ok(());
    };
    let Some(unknown) = names.iter().find(|name| !fields.contains(&name.value())) else {
        return Ok(());
    };
    let advice = match fields.join("`, `") {
        known if known.is_empty() => "it has none, so remove `distinct_by`".to_owned(),
        known => format!("its fields are `{known}`"),
    };
    let message = format!("the command has no field `{}`: {advice}", unknown.value());
    Err(Error::new(unknown.span(), message))
}

/// `None` if the names cannot be told from the item alone.
fn of(item: &DeriveInput) -> Option<Vec<String>> {
    let Data::Struct(data) = &item.data else {
        return None;
    };
    let options = all_options(&item.attrs)?;
    if has_any(&options, OTHER_FIELDS) {
        return None;
    }
    let case = match find(&options, "rename_all") {
        Some(option) => for_reading(option)?,
        None => String::new(),
    };
    let fields = data.fields.iter();
    fields
        .map(|field| of_field(field.ident.as_ref()?, &field.attrs, &case))
        .collect()
}

/// `case` is the struct's `rename_all`, or empty.
pub(crate) fn of_field(name: &Ident, attributes: &[Attribute], case: &str) -> Option<String> {
    let options = all_options(attributes)?;
    if has_any(&options, &["flatten"]) {
        return None;
    }
    match find(&options, "rename") {
        Some(option) => for_reading(option),
        None => in_case(&name.unraw().to_string(), case),
    }
}

/// schemars' options come first, since they override serde's. `None` if some depend on a `cfg`.
fn all_options(attributes: &[Attribute]) -> Option<Vec<Meta>> {
    if attributes.iter().any(|it| it.path().is_ident("cfg_attr")) {
        return None;
    }
    Some(
        [
            options(attributes, "schemars"),
            options(attributes, "serde"),
        ]
        .concat(),
    )
}

/// The string in `name = ".."` or in `name(deserialize = "..")`.
fn for_reading(option: &Meta) -> Option<String> {
    match text(option) {
        Some(both) => Some(both.value()),
        None => Some(text(find(&nested(option), "deserialize")?)?.value()),
    }
}

fn in_case(name: &str, case: &str) -> Option<String> {
    let pascal = || -> String {
        let words = name.split('_');
        words
            .map(|word| with_first(word, char::to_ascii_uppercase))
            .collect()
    };
    Some(match case {
        "" | "lowercase" | "snake_case" => name.to_owned(),
        "UPPERCASE" | "SCREAMING_SNAKE_CASE" => name.to_ascii_uppercase(),
        "kebab-case" => name.replace('_', "-"),
        "SCREAMING-KEBAB-CASE" => name.to_ascii_uppercase().replace('_', "-"),
        "PascalCase" => pascal(),
        "camelCase" => with_first(&pascal(), char::to_ascii_lowercase),
        _ => return None,
    })
}

fn with_first(word: &str, change: fn(&char) -> char) -> String {
    let mut letters = word.chars();
    let first = letters.next().map(|first| change(&first));
    first.into_iter().chain(letters).collect()
}
