//! Checks a command's fn, and sorts its parameters by what they receive.

use quote::ToTokens;
use syn::{Error, Expr, ExprLit, FnArg, ItemFn, Lit, PathSegment, Result, Safety, Type};

pub(crate) enum Parameter<'a> {
    Input(&'a Type),
    Context(&'a Type),
    State(&'a Type),
}

/// Types that have no named fields for a model to fill in.
const BARE_TYPES: &[&str] = &[
    "String", "PathBuf", "Vec", "Option", "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64",
    "i128", "isize", "u8", "u16", "u32", "u64", "u128", "usize",
];

/// The lines of the doc comment.
pub(crate) fn description(function: &ItemFn) -> Result<Vec<&Expr>> {
    let docs = function
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("doc"));
    let lines: Vec<_> = docs
        .filter_map(|doc| Some(&doc.meta.require_name_value().ok()?.value))
        .collect();
    let is_blank = |line: &&Expr| match line {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => text.value().trim().is_empty(),
        _ => false,
    };
    if lines.iter().all(is_blank) {
        let message = "add a doc comment (`/// ...`): it tells the model what this command does";
        return Err(Error::new(function.sig.ident.span(), message));
    }
    Ok(lines)
}

pub(crate) fn parameters(function: &ItemFn) -> Result<Vec<Parameter<'_>>> {
    let signature = &function.sig;
    if let Safety::Unsafe(keyword) = &signature.safety {
        return refuse(
            keyword,
            "a command cannot be `unsafe`: a model chooses its arguments",
        );
    }
    let generic = signature
        .generics
        .type_params()
        .map(|parameter| &parameter.ident);
    if let Some(name) = generic
        .chain(signature.generics.const_params().map(|c| &c.ident))
        .next()
    {
        return refuse(name, GENERIC);
    }
    let mut parameters = Vec::new();
    for argument in &signature.inputs {
        let FnArg::Typed(argument) = argument else {
            return refuse(
                argument,
                "a command cannot take `self`: make it a free fn, and pass what it needs as \
                 `State<T>`",
            );
        };
        let parameter = classify(&argument.ty)?;
        let is_input = |parameter: &Parameter<'_>| matches!(parameter, Parameter::Input(_));
        if is_input(&parameter) && parameters.iter().any(is_input) {
            return refuse(
                &argument.ty,
                "a command takes one input: move these fields into its input struct, or take host \
                 state as `State<T>`",
            );
        }
        parameters.push(parameter);
    }
    Ok(parameters)
}

const GENERIC: &str =
    "a command cannot be generic: name a concrete type, so that it has one schema";
const BARE: &str = "a model sends named fields: put this parameter in a struct with \
                    `#[fellow::input]`, and take that struct by value";

fn classify(ty: &Type) -> Result<Parameter<'_>> {
    let is_context = |ty: &Type| last_segment(ty).is_some_and(|last| last.ident == "Context");
    match ty {
        Type::Group(group) => classify(&group.elem),
        Type::Paren(parenthesized) => classify(&parenthesized.elem),
        Type::ImplTrait(_) => refuse(ty, GENERIC),
        Type::Reference(to) if is_context(&to.elem) && to.mutability.is_none() => {
            Ok(Parameter::Context(ty))
        }
        Type::Reference(to) if is_context(&to.elem) => refuse(ty, "take the context as `&Context`"),
        Type::Reference(to) if is_state(&to.elem) => refuse(ty, "take `State<T>` by value"),
        Type::Reference(_) | Type::Tuple(_) | Type::Array(_) => refuse(ty, BARE),
        _ if is_context(ty) => refuse(ty, "take the context as `&Context`"),
        _ if is_state(ty) => Ok(Parameter::State(ty)),
        _ if last_segment(ty).is_some_and(|last| BARE_TYPES.iter().any(|b| last.ident == b)) => {
            refuse(ty, BARE)
        }
        _ => Ok(Parameter::Input(ty)),
    }
}

fn is_state(ty: &Type) -> bool {
    last_segment(ty).is_some_and(|last| last.ident == "State" && !last.arguments.is_empty())
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ty {
        Type::Path(path) => path.path.segments.last(),
        Type::Group(group) => last_segment(&group.elem),
        _ => None,
    }
}

fn refuse<T>(at: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(at, message))
}
