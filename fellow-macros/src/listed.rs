//! One entry of `commands![..]`.

use std::fs;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{Error, Expr, Item, Result};

pub(crate) fn expand(entry: TokenStream) -> Result<TokenStream> {
    const FOR_METHODS: &str = "`commands![..]` lists fns. For the methods of a `#[command] impl`, \
                               give the value itself: `.commands(value)`";
    const FOR_VALUES: &str = "`commands![..]` lists fns. Give a `Command`, or a value with a \
                              `#[command] impl`, by itself: `.commands(value)`";
    let mut expression: Expr = syn::parse2(entry)?;
    while let Expr::Group(group) = expression {
        expression = *group.expr;
    }
    let path = match &expression {
        Expr::Path(path) => &path.path,
        Expr::Call(call) if call.args.is_empty() && !ends_in_a_type(&call.func) => {
            let message = "list the fn by its name, without `()`";
            return Err(Error::new_spanned(call, message));
        }
        Expr::Lit(_) => {
            let message = "list the fn by its name, without quotes";
            return Err(Error::new_spanned(expression, message));
        }
        _ => return Err(Error::new_spanned(expression, FOR_VALUES)),
    };
    if ends_in_a_type(&expression) {
        return Err(Error::new_spanned(path, FOR_METHODS));
    }
    if let Some(name) = path.get_ident()
        && is_unmarked_fn(name)
    {
        let message = format!("put `#[command]` and a doc comment on `fn {name}`");
        return Err(Error::new(name.span(), message));
    }
    Ok(quote!(<#path>::command()))
}

/// Whether it is like `Shop::order`.
fn ends_in_a_type(expression: &Expr) -> bool {
    let Expr::Path(path) = expression else {
        return false;
    };
    let parent = path.path.segments.iter().nth_back(1);
    parent.is_some_and(|parent| parent.ident.to_string().starts_with(char::is_uppercase))
}

/// Whether the name can only mean a fn of the same file that has no attribute.
///
/// The compiler would say just "expected type, found function", and no trait can be asked about a
/// type that does not exist.
fn is_unmarked_fn(name: &Ident) -> bool {
    let file = name.span().unwrap().local_file();
    let text = file.and_then(|file| fs::read_to_string(file).ok());
    let text = text.unwrap_or_default();
    let [before, _] = text.split(&format!("fn {name}(")).collect::<Vec<_>>()[..] else {
        return false;
    };
    // These spare nearly every correct program the parsing.
    let mut lines_above = before.rsplit('\n').take(2);
    if lines_above.any(|line| line.trim_start().starts_with("#[")) || imports_in_a_block(&text) {
        return false;
    }
    let items = syn::parse_file(&text).map(|file| file.items);
    items.unwrap_or_default().iter().any(|item| match item {
        Item::Fn(function) if function.sig.ident == *name => function
            .attrs
            .iter()
            .all(|each| each.path().is_ident("doc")),
        _ => false,
    })
}

fn imports_in_a_block(text: &str) -> bool {
    let indented = text.lines().filter(|line| line.starts_with([' ', '\t']));
    indented
        .map(str::trim)
        .any(|line| line.starts_with("use ") && line != "use super::*;")
}
