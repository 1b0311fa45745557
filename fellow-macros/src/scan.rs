// Finds what the Rust files of a folder define, without building them.
//
// `commands_in!` and the `fellow` binary must agree on that. A crate of macros can export nothing
// else, so the binary gets this file through a macro, and it may use only std, syn and quote.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use quote::ToTokens;
use syn::{
    Attribute, Fields, ImplItem, Item, ItemFn, ItemImpl, LitStr, ReturnType, Signature, Type,
};

/// A top-level item that gives commands, or a fn that may be known by its name.
pub(crate) struct Definition {
    /// Those of its commands, or the fn's own.
    pub(crate) names: Vec<String>,
    /// Its `#[cfg]` attributes.
    pub(crate) conditions: String,
    /// The fn's or the type's identifier.
    pub(crate) item: String,
    pub(crate) form: Form,
}

pub(crate) enum Form {
    Command,
    /// An `impl` block of commands, and how its value is made.
    Methods(Constructor),
    /// A fn that is no command.
    Function {
        is_public_without_parameters: bool,
        can_fail: bool,
    },
}

pub(crate) enum Constructor {
    New { can_fail: bool },
    Unit,
    Default,
}

impl Definition {
    /// An expression for what converts into a registry of its commands, or for a `Result` of that.
    pub(crate) fn commands(&self, module: &str) -> Option<String> {
        let path = format!("{module}::{}", self.item);
        match self.form {
            Form::Command => Some(format!("{path}::command()")),
            Form::Methods(Constructor::New { .. }) => Some(format!("<{path}>::new()")),
            Form::Methods(Constructor::Unit) => Some(path),
            Form::Methods(Constructor::Default) => {
                Some(format!("<{path} as ::core::default::Default>::default()"))
            }
            Form::Function { .. } => None,
        }
    }
}

/// The files with this extension, sorted. Hidden ones, such as an editor's, are left out.
pub(crate) fn files_in(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && path.extension().is_some_and(|own| own == extension) && path.is_file() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

pub(crate) fn module_name(file: &Path) -> String {
    let stem = file
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let name = stem.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let cannot_be_raw = ["_", "self", "super", "crate"].contains(&name.as_str());
    if cannot_be_raw || name.starts_with(|first: char| first.is_ascii_digit()) {
        format!("_{name}")
    } else {
        format!("r#{name}")
    }
}

/// `None` if the text has a syntax error, which is for the compiler to report.
pub(crate) fn definitions(source: &str) -> Option<Vec<Definition>> {
    let items = syn::parse_file(source).ok()?.items;
    let define = |item: &Item| match item {
        Item::Fn(function) => Some(of_function(function)),
        Item::Impl(block) => of_methods(block, &items),
        _ => None,
    };
    Some(items.iter().filter_map(define).collect())
}

fn of_function(function: &ItemFn) -> Definition {
    let command = command_name(&function.attrs, &function.sig);
    let is_public = !matches!(function.vis, syn::Visibility::Inherited);
    let form = match command {
        Some(_) => Form::Command,
        None => Form::Function {
            is_public_without_parameters: is_public && function.sig.inputs.is_empty(),
            can_fail: returns_result(&function.sig),
        },
    };
    Definition {
        names: vec![command.unwrap_or_else(|| plain_name(&function.sig))],
        conditions: conditions(&function.attrs),
        item: function.sig.ident.to_string(),
        form,
    }
}

fn of_methods(block: &ItemImpl, items: &[Item]) -> Option<Definition> {
    attributes_named(&block.attrs, "command").next()?;
    let item = type_name(&block.self_ty)?;
    let names = methods(block).filter_map(|method| command_name(&method.attrs, &method.sig));
    let mut constructor = Constructor::Default;
    for other in items {
        match other {
            Item::Impl(other) if type_name(&other.self_ty).as_ref() == Some(&item) => {
                let mut signatures = methods(other).map(|method| &method.sig);
                if let Some(new) =
                    signatures.find(|found| found.ident == "new" && found.inputs.is_empty())
                {
                    constructor = Constructor::New {
                        can_fail: returns_result(new),
                    };
                    break;
                }
            }
            Item::Struct(own) if own.ident == item && matches!(own.fields, Fields::Unit) => {
                constructor = Constructor::Unit;
            }
            _ => {}
        }
    }
    Some(Definition {
        names: names.collect(),
        conditions: conditions(&block.attrs),
        item,
        form: Form::Methods(constructor),
    })
}

fn methods(block: &ItemImpl) -> impl Iterator<Item = &syn::ImplItemFn> {
    block.items.iter().filter_map(|item| match item {
        ImplItem::Fn(method) => Some(method),
        _ => None,
    })
}

/// `None` if the fn is no command.
fn command_name(attributes: &[Attribute], signature: &Signature) -> Option<String> {
    let attribute = attributes_named(attributes, "command").next()?;
    let mut name = plain_name(signature);
    // A mistake in the options is for the macro to report.
    let _ = attribute.parse_nested_meta(|option| {
        if option.path.is_ident("name") {
            name = option.value()?.parse::<LitStr>()?.value();
        } else if let Ok(value) = option.value() {
            value.parse::<syn::Expr>()?;
        }
        Ok(())
    });
    Some(name)
}

fn plain_name(signature: &Signature) -> String {
    signature
        .ident
        .to_string()
        .trim_start_matches("r#")
        .to_owned()
}

fn type_name(of: &Type) -> Option<String> {
    match of {
        Type::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

fn returns_result(signature: &Signature) -> bool {
    match &signature.output {
        ReturnType::Type(_, returned) => type_name(returned).is_some_and(|name| name == "Result"),
        ReturnType::Default => false,
    }
}

fn conditions(attributes: &[Attribute]) -> String {
    let found = attributes_named(attributes, "cfg");
    found
        .map(|attribute| format!("{} ", attribute.to_token_stream()))
        .collect()
}

fn attributes_named<'a>(
    attributes: &'a [Attribute],
    name: &'a str,
) -> impl Iterator<Item = &'a Attribute> {
    let is_named = move |attribute: &&Attribute| {
        attribute
            .path()
            .segments
            .last()
            .is_some_and(|last| last.ident == name)
    };
    attributes.iter().filter(is_named)
}
