//! The options inside `#[command(..)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Error, Ident, LitInt, LitStr, Path, Result, Signature, Token, ext::IdentExt,
    meta::ParseNestedMeta, parse::Parser,
};

const KNOWN: &str = "use `name = \"..\"`, `read_only`, `idempotent`, `resumable`, \
                     `repeatable`, `internal`, `distinct_by = \"field\"`, `was = \"old_name\"`, \
                     `concurrency = 8`, `reconcile = some_fn` or `timeout = \"30s\"`";

const DISTINCT_BY: &str = "name the fields in one string: `distinct_by = \"order, line\"`";

const TIMEOUT: &str =
    "write the timeout as a whole number above zero with `ms`, `s`, `m` or `h`, such as \"30s\"";

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: String,
    pub(crate) reconcile: Option<Path>,
    /// The fields' names, each with the span of the string that it stands in.
    pub(crate) distinct_by: Vec<LitStr>,
    former_names: Vec<String>,
    /// The promises, each the name of a method of `Command`.
    flags: Vec<Ident>,
    timeout_ms: Option<u64>,
    pub(crate) concurrency: Option<usize>,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream, of: &Signature) -> Result<Self> {
        if let Ok(text) = syn::parse2::<LitStr>(tokens.clone()) {
            let message = "write `name = \"..\"` for a name, and a doc comment for a description";
            return Err(Error::new(text.span(), message));
        }
        let mut options = Self::default();
        let mut name = LitStr::new(&of.ident.unraw().to_string(), of.ident.span());
        let parser = syn::meta::parser(|option| {
            let word = option.path.require_ident()?.clone();
            match word.to_string().as_str() {
                "name" => name = text(&option, "write the name in quotes: `name = \"..\"`")?,
                "timeout" => options.timeout_ms = Some(milliseconds(&text(&option, TIMEOUT)?)?),
                "concurrency" => options.concurrency = Some(count(&option)?),
                "reconcile" => options.reconcile = Some(path(&option)?),
                "distinct_by" => options
                    .distinct_by
                    .extend(list(&text(&option, DISTINCT_BY)?)?),
                "was" => {
                    let names = text(&option, "write the old name in quotes: `was = \"..\"`")?;
                    for name in list(&names)? {
                        options.former_names.push(legal_name(&name, "was")?);
                    }
                }
                "resumable" if of.asyncness.is_none() => {
                    return Err(option.error(
                        "make this fn `async`: a resumable command is dropped while one of its \
                         calls waits, and nothing can stop a sync fn",
                    ));
                }
                "read_only" | "idempotent" | "resumable" | "repeatable" | "internal"
                    if option.input.peek(Token![=]) =>
                {
                    return Err(option.error(format!("write just `{word}`, or leave it out")));
                }
                "read_only" | "idempotent" | "resumable" | "repeatable" | "internal" => {
                    options.flags.push(word)
                }
                "description" | "desc" | "about" => {
                    return Err(option.error("describe the command in a doc comment (`/// ...`)"));
                }
                _ => return Err(option.error(format!("unknown option: {KNOWN}"))),
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        options.name = legal_name(&name, "name")?;
        Ok(options)
    }

    /// The options but for the name and `reconcile`, as calls on a `Command`.
    pub(crate) fn as_builder_calls(&self) -> TokenStream {
        let flags = &self.flags;
        let timeout = self.timeout_ms.iter();
        let concurrency = self.concurrency.iter();
        let former_names = &self.former_names;
        let mut calls = quote! {
            #(.#flags())*
            #(.timeout(::core::time::Duration::from_millis(#timeout)))*
            #(.concurrency(#concurrency))*
            #(.was(#former_names))*
        };
        if let fields @ [_, ..] = &self.distinct_by[..] {
            calls.extend(quote!(.distinct_by([#(#fields),*])));
        }
        calls
    }
}

fn text(option: &ParseNestedMeta<'_>, advice: &str) -> Result<LitStr> {
    let parsed = option.value().and_then(|value| value.parse());
    parsed.map_err(|error| Error::new(error.span(), advice))
}

/// The names in a string such as `"order, line"`.
fn list(literal: &LitStr) -> Result<Vec<LitStr>> {
    let text = literal.value();
    let names = text.trim().trim_end_matches(',').split(',').map(str::trim);
    let literals = names.map(|name| match name {
        "" => Err(Error::new(literal.span(), "a name is missing in this list")),
        name => Ok(LitStr::new(name, literal.span())),
    });
    literals.collect()
}

fn path(option: &ParseNestedMeta<'_>) -> Result<Path> {
    let advice = "name the fn, without quotes: `reconcile = find_charge`";
    let parsed = option.value().and_then(|value| value.parse());
    parsed.map_err(|error| Error::new(error.span(), advice))
}

fn count(option: &ParseNestedMeta<'_>) -> Result<usize> {
    let advice = "write how many calls may run at once, without quotes: `concurrency = 8`";
    let parsed = option.value().and_then(|value| value.parse::<LitInt>());
    let literal = parsed.map_err(|error| Error::new(error.span(), advice))?;
    match literal.base10_parse() {
        Ok(count @ 1..) => Ok(count),
        _ => Err(Error::new(
            literal.span(),
            "`concurrency` must be 1 or more",
        )),
    }
}

fn legal_name(literal: &LitStr, option: &str) -> Result<String> {
    let name = literal.value();
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if (1..=64).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(name);
    }
    let message = format!(
        "providers refuse this name: set `#[command({option} = \"..\")]` to 1 to 64 ASCII letters, \
         digits, `_` or `-`"
    );
    Err(Error::new(literal.span(), message))
}

fn milliseconds(literal: &LitStr) -> Result<u64> {
    let text = literal.value();
    let units = [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000)];
    let in_unit = |(unit, scale): (&str, u64)| {
        text.strip_suffix(unit)?
            .trim()
            .parse::<u64>()
            .ok()?
            .checked_mul(scale)
    };
    match units.into_iter().find_map(in_unit) {
        Some(timeout @ 1..) => Ok(timeout),
        _ => Err(Error::new(literal.span(), TIMEOUT)),
    }
}
