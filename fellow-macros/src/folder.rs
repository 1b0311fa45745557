//! `commands_in!`: makes each file of a folder a module, and lists the commands in them.

use std::{env, fs, path::PathBuf};

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, LitStr, Result};

use crate::{fellow_name, scan};

pub(crate) fn expand(input: TokenStream) -> Result<TokenStream> {
    let written: LitStr = syn::parse2(input)?;
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let folder = package.join(written.value());
    let files = scan::files_in(&folder, "rs").map_err(|error| {
        let message = format!("cannot read the folder {}: {error}", folder.display());
        Error::new(written.span(), message)
    })?;

    let fellow = fellow_name(Span::call_site());
    let mut modules = TokenStream::new();
    let mut additions = TokenStream::new();
    for file in files {
        let name = scan::module_name(&file);
        let module: TokenStream = name.parse()?;
        let path = file.to_string_lossy();
        modules.extend(quote!(#[path = #path] pub(crate) mod #module;));
        // A file that cannot be read or parsed has none. The compiler then says why, at its own line.
        let source = fs::read_to_string(&file).unwrap_or_default();
        for definition in scan::definitions(&source).unwrap_or_default() {
            if let Some(commands) = definition.commands(&format!("folder::{name}")) {
                let conditions: TokenStream = definition.conditions.parse()?;
                let commands: TokenStream = commands.parse()?;
                additions.extend(
                    quote!(#conditions registry.merge(::#fellow::Registry::from(#commands));),
                );
            }
        }
    }
    Ok(quote! {{
        mod folder { #modules }
        #[allow(unused_mut)]
        let mut registry = ::#fellow::Registry::new();
        #additions
        registry
    }})
}
