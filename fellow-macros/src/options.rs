//! The options inside `#[command(..)]`.

use proc_macro2::TokenStream;
use syn::{Error, Ident, LitStr, Result, ext::IdentExt, parse::Parser};

pub(crate) struct Options {
    pub(crate) name: String,
    pub(crate) read_only: bool,
    pub(crate) idempotent: bool,
    pub(crate) timeout_ms: Option<u64>,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream, fn_name: &Ident) -> Result<Self> {
        let mut name = LitStr::new(&fn_name.unraw().to_string(), fn_name.span());
        let (mut read_only, mut idempotent, mut timeout_ms) = (false, false, None);
        let parser = syn::meta::parser(|option| {
            match option.path.get_ident().map(Ident::to_string).as_deref() {
                Some("name") => name = option.value()?.parse()?,
                Some("read_only") => read_only = true,
                Some("idempotent") => idempotent = true,
                Some("timeout") => timeout_ms = Some(milliseconds(&option.value()?.parse()?)?),
                _ => {
                    return Err(option.error(
                        "unknown option: use `name = \"..\"`, `read_only`, `idempotent` or \
                         `timeout = \"30s\"`",
                    ));
                }
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(Self {
            name: legal_name(&name)?,
            read_only,
            idempotent,
            timeout_ms,
        })
    }
}

fn legal_name(literal: &LitStr) -> Result<String> {
    let name = literal.value();
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if (1..=64).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(name);
    }
    let message = "providers refuse this name: set `#[command(name = \"..\")]` to 1 to 64 ASCII \
                   letters, digits, `_` or `-`";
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
    units.into_iter().find_map(in_unit).filter(|&timeout| timeout > 0).ok_or_else(|| {
        let message = "write the timeout as a whole number above zero with `ms`, `s`, `m` or `h`, \
                       such as \"30s\"";
        Error::new(literal.span(), message)
    })
}
