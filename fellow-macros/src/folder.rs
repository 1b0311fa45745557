//! `commands_in!`: makes each file of a folder a module, and lists the commands in them.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::{Attribute, Error, Item, ItemFn, LitStr, Result};

use crate::fellow_name;

pub(crate) fn expand(input: TokenStream) -> Result<TokenStream> {
    let written: LitStr = syn::parse2(input)?;
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let folder = package.join(written.value());
    let files = rust_files(&folder).map_err(|error| {
        Error::new(
            written.span(),
            format!("cannot read the folder {}: {error}", folder.display()),
        )
    })?;

    let (mut modules, mut additions) = (Vec::new(), Vec::new());
    for file in files {
        let (module, path) = (module_name(&file), file.to_string_lossy());
        modules.push(quote!(#[path = #path] pub(crate) mod #module;));
        for function in commands(&file) {
            let conditions = function
                .attrs
                .iter()
                .filter(|attribute| is_named(attribute, "cfg"));
            let name = &function.sig.ident;
            additions
                .push(quote!(#(#conditions)* registry.add(folder::#module::#name::command());));
        }
    }
    let fellow = fellow_name(Span::call_site());
    Ok(quote! {{
        mod folder { #(#modules)* }
        #[allow(unused_mut)]
        let mut registry = ::#fellow::Registry::new();
        #(#additions)*
        registry
    }})
}

fn rust_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".rs") && !name.starts_with('.') && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn module_name(file: &Path) -> Ident {
    let stem = file
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let name = stem.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let parse = |text: String| syn::parse_str(&text).ok();
    parse(format!("r#{name}")).unwrap_or_else(|| Ident::new(&format!("_{name}"), Span::call_site()))
}

/// A file that cannot be read or parsed has none. The compiler then says why, at its own line.
fn commands(file: &Path) -> impl Iterator<Item = ItemFn> {
    let parsed = fs::read_to_string(file)
        .ok()
        .and_then(|text| syn::parse_file(&text).ok());
    parsed
        .into_iter()
        .flat_map(|file| file.items)
        .filter_map(|item| match item {
            Item::Fn(function) if function.attrs.iter().any(|a| is_named(a, "command")) => {
                Some(function)
            }
            _ => None,
        })
}

fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute
        .path()
        .segments
        .last()
        .is_some_and(|segment| segment.ident == name)
}
