//! Checks a command's fn, and sorts its parameters by what they receive.

use proc_macro2::Ident;
use quote::ToTokens;
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, Lit, Pat, PatType, ReceiverKind, Result, Safety,
    Signature, Type,
};

use crate::{
    plain::{self, Field},
    types::{argument_of, bare, is_named, is_plain, needs_a_feature},
};

#[derive(Clone)]
pub(crate) enum Parameter<'a> {
    Receiver(Receiver),
    /// The struct with all the fields.
    Input(&'a Type),
    Field(Box<Field<'a>>),
    Context(&'a Type),
    State(&'a Type),
}

#[derive(Clone, Copy)]
pub(crate) enum Receiver {
    Borrowed,
    Arc,
    BorrowedArc,
}

impl Parameter<'_> {
    pub(crate) fn is_field(&self) -> bool {
        matches!(self, Self::Field(_))
    }
}

const GENERIC: &str =
    "a command cannot be generic: name a concrete type, so that it has one schema";
const UNMARKED: &str = "put `#[arg]` on this parameter, so that the model fills it in, or move it \
                        into a struct with `#[fellow::input]`";
const MIXED: &str = "a command takes one input struct or `#[arg]` parameters, not both: put \
                     `#[arg]` on this parameter too, or move the others into its struct. For a value \
                     of the host's, take `State<T>`";
const TWO_INPUTS: &str = "a command takes one input struct: put `#[arg]` on each parameter that \
                          the model fills in, or take a value of the host's as `State<T>`";
const SHARED: &[&str] = &["Arc", "Rc", "Mutex", "RwLock", "Extension"];

/// The lines of the doc comment.
pub(crate) fn description<'a>(attributes: &'a [Attribute], name: &Ident) -> Result<Vec<&'a Expr>> {
    let docs = attributes.iter().filter(|each| each.path().is_ident("doc"));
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
        return Err(Error::new(name.span(), message));
    }
    Ok(lines)
}

pub(crate) fn parameters(signature: &Signature) -> Result<Vec<Parameter<'_>>> {
    parameters_after(signature, &[])
}

/// The parameters of a fn in which the name of one of a command's fields stands for that field.
pub(crate) fn parameters_after<'a>(
    signature: &'a Signature,
    of_command: &[Parameter<'a>],
) -> Result<Vec<Parameter<'a>>> {
    if let Safety::Unsafe(keyword) = &signature.safety {
        let message = "a command cannot be `unsafe`, since a model chooses its arguments: check \
                       them in a safe fn that calls this one";
        return refuse(keyword, message);
    }
    let generics = &signature.generics;
    let types = generics.type_params().map(|each| &each.ident);
    let constants = generics.const_params().map(|each| &each.ident);
    if let Some(name) = types.chain(constants).next() {
        return refuse(name, GENERIC);
    }
    let mut parameters = Vec::new();
    for argument in &signature.inputs {
        parameters.push(match argument {
            FnArg::Receiver(written) => Parameter::Receiver(receiver(written)?),
            FnArg::Typed(typed) if is_field_of(of_command, typed) => field(typed)?,
            FnArg::Typed(typed) => classify(typed)?,
        });
    }
    let mut inputs = parameters.iter().filter_map(|parameter| match parameter {
        Parameter::Input(ty) => Some(ty),
        _ => None,
    });
    match (inputs.next(), inputs.next()) {
        (Some(input), _) if parameters.iter().any(Parameter::is_field) => refuse(input, MIXED),
        (_, Some(second)) => refuse(second, TWO_INPUTS),
        _ => Ok(parameters),
    }
}

/// Takes off what the compiler does not allow on a parameter.
pub(crate) fn remove_field_attributes(signature: &mut Signature) {
    for argument in &mut signature.inputs {
        if let FnArg::Typed(typed) = argument {
            let stays = |each: &Attribute| !plain::is_marker(each) && !plain::is_for_field(each);
            typed.attrs.retain(stays);
        }
    }
}

fn is_field_of(command: &[Parameter<'_>], typed: &PatType) -> bool {
    command.iter().any(|known| match (known, &*typed.pat) {
        (Parameter::Field(field), Pat::Ident(pattern)) => *field.name == pattern.ident,
        _ => false,
    })
}

fn receiver(written: &syn::Receiver) -> Result<Receiver> {
    const EXCLUSIVE: &str = "take `&self`, since calls may overlap: put what changes in a `Mutex` \
                             or an atomic";
    let is_arc = |ty: &Type| is_named(ty, &["Arc"]);
    match &written.kind {
        ReceiverKind::Reference(_, _, None) => Ok(Receiver::Borrowed),
        ReceiverKind::Reference(_, _, Some(_)) => refuse(written, EXCLUSIVE),
        ReceiverKind::Typed(_, ty) if is_arc(ty) => Ok(Receiver::Arc),
        ReceiverKind::Typed(_, ty) if let Type::Reference(to) = bare(ty) => match to.mutability {
            Some(_) => refuse(written, EXCLUSIVE),
            None if is_arc(&to.elem) => Ok(Receiver::BorrowedArc),
            None => Ok(Receiver::Borrowed),
        },
        _ => refuse(
            written,
            "take `&self`, since a command can be called many times",
        ),
    }
}

fn field(typed: &PatType) -> Result<Parameter<'_>> {
    let ty = bare(&typed.ty);
    let pointee = match ty {
        Type::Reference(to) => &to.elem,
        _ => ty,
    };
    if is_context(pointee) || is_state(pointee) {
        return refuse(
            ty,
            "remove `#[arg]`: this comes from the host, and not from the model",
        );
    }
    if matches!(bare(pointee), Type::ImplTrait(_)) {
        return refuse(ty, GENERIC);
    }
    Ok(Parameter::Field(Box::new(Field::new(typed)?)))
}

fn classify(typed: &PatType) -> Result<Parameter<'_>> {
    if typed.attrs.iter().any(plain::is_marker) {
        return field(typed);
    }
    let ty = bare(&typed.ty);
    let parameter = match ty {
        Type::ImplTrait(_) => return refuse(ty, GENERIC),
        Type::Reference(to) if is_context(&to.elem) && to.mutability.is_none() => {
            Parameter::Context(ty)
        }
        Type::Reference(to) => return refuse(ty, &advice_for_reference(&to.elem)),
        _ if is_context(ty) => return refuse(ty, "take the context as `&Context`"),
        _ if is_state(ty) => Parameter::State(ty),
        _ if is_plain(ty) || needs_a_feature(ty) => return refuse(ty, UNMARKED),
        _ if is_named(ty, SHARED) => {
            let message = format!(
                "take a value of the host's as `State<{}>`, and give it to the agent's `.state(..)`",
                spelled(ty)
            );
            return refuse(ty, &message);
        }
        _ => Parameter::Input(ty),
    };
    match typed.attrs.iter().find(|each| plain::is_for_field(each)) {
        Some(attribute) => refuse(
            attribute,
            "this describes a field: add `#[arg]`, or remove it",
        ),
        None => Ok(parameter),
    }
}

fn advice_for_reference(to: &Type) -> String {
    if is_context(to) {
        return "take the context as `&Context`".to_owned();
    }
    if is_state(to) {
        return "take `State<T>` by value".to_owned();
    }
    if is_plain(to) {
        return UNMARKED.to_owned();
    }
    let name = spelled(to);
    format!(
        "take a value of the host's as `State<{name}>`, and give it to the agent's `.state(..)`. If \
         the model is to fill this in, take `{name}` by value"
    )
}

fn spelled(ty: &Type) -> String {
    let text = ty.to_token_stream().to_string();
    text.replace(' ', "").replace("dyn", "dyn ")
}

fn is_context(ty: &Type) -> bool {
    is_named(ty, &["Context"])
}

fn is_state(ty: &Type) -> bool {
    argument_of(ty, "State").is_some()
}

fn refuse<T>(at: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(at, message))
}
