//! `list_definitions` and `get_code`.

mod go;
mod language;
mod outline;
mod parse;
mod python;
mod rust;
mod script;

use std::{collections::BTreeSet, io::Read};

use language::Language;
use outline::Outline;

use super::{
    folder::Folder,
    page::{Page, excerpt},
};
use crate::{CommandError, Context, State, command, text::nearest_first, text_file::decoding};

const MAX_SOURCE_BYTES: usize = 4 << 20;
const MAX_SUGGESTED: usize = 20;

#[fellow::input]
pub(super) struct ListDefinitionsInput {
    /// Path to the source file, from the workspace
    filepath: String,
}

/// Lists the functions, types and methods of a Rust, Python, JavaScript, TypeScript or Go file,
/// with their lines, signatures and docs.
#[command(read_only)]
pub(super) fn list_definitions(
    args: ListDefinitionsInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let outline = read(&args.filepath, ctx, &folder)?;
    let mut page = Page::new(ctx);
    for definition in &outline.definitions {
        let mut entry = format!(
            "{}: {}\n",
            outline.title(definition),
            outline.signature(definition)
        );
        if let Some(doc) = outline.doc(definition) {
            entry += &format!("    {doc}\n");
        }
        if !page.add(&entry) {
            return Ok(page.finish_with(&format!(
                "The list is cut. For the rest, call view_file with from_line={}, or get_code with \
                 a name.",
                definition.lines.start()
            )));
        }
    }
    Ok(match gaps_note(&outline) {
        Some(note) => page.finish_with(&note),
        None if page.is_empty() => page.finish_with("No definitions found."),
        None => page.finish(),
    })
}

#[fellow::input]
pub(super) struct GetCodeInput {
    /// Path to the source file, from the workspace
    filepath: String,
    /// What to show: `name`, `Class.method` or `Type::method`
    #[schemars(length(min = 1, max = 500))]
    element: String,
}

/// Shows the source of one function, type or method in a Rust, Python, JavaScript, TypeScript or Go
/// file, with its docs.
#[command(read_only)]
pub(super) fn get_code(
    args: GetCodeInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let outline = read(&args.filepath, ctx, &folder)?;
    let found = outline.find(&args.element);
    if found.is_empty() {
        return Err(CommandError::new(not_found(&outline, &args.element)));
    }
    let mut page = Page::new(ctx);
    for definition in &found {
        let has_room =
            found.len() == 1 || page.add(&format!("[INFO] {}\n", outline.title(definition)));
        let mut lines = outline
            .code(definition)
            .lines()
            .zip(definition.lines.clone());
        if let Some((_, cut)) = lines.find(|(line, _)| !has_room || !page.add(&format!("{line}\n")))
        {
            let last = found.last().unwrap_or(definition).lines.end();
            return Ok(page.finish_with(&format!(
                "Cut. For the rest, call view_file with from_line={cut} and to_line={last}."
            )));
        }
    }
    let has_error = found.iter().any(|found| found.has_error);
    Ok(match syntax_note(&outline) {
        Some(note) if has_error => page.finish_with(&note),
        _ => page.finish(),
    })
}

fn read(filepath: &str, ctx: &Context, folder: &Folder) -> Result<Outline, CommandError> {
    let place = folder.file(filepath, ctx)?;
    let bytes = place.read(MAX_SOURCE_BYTES)?;
    let language = language_of(&place.name()).ok_or_else(|| {
        format!("`{place}` is not named as a Rust, Python, JavaScript, TypeScript or Go file")
    })?;
    let mut text = Vec::new();
    decoding(&bytes[..]).read_to_end(&mut text)?;
    let source = folder
        .secrets()
        .hide(&String::from_utf8_lossy(&text))
        .into_owned();
    let tree = parse::parse(&source, language, ctx)?;
    Ok(Outline::new(source, language, &tree))
}

fn language_of(file_name: &str) -> Option<Language> {
    let (_, extension) = file_name.rsplit_once('.')?;
    match extension.to_ascii_lowercase().as_str() {
        "rs" => Some(rust::RUST),
        "py" | "pyi" | "pyw" => Some(python::PYTHON),
        "js" | "jsx" | "mjs" | "cjs" => Some(script::JAVASCRIPT),
        "ts" | "mts" | "cts" => Some(script::TYPESCRIPT),
        "tsx" => Some(script::TSX),
        "go" => Some(go::GO),
        _ => None,
    }
}

fn syntax_note(outline: &Outline) -> Option<String> {
    let line = outline.first_error?;
    Some(format!(
        "A syntax error, noticed at line {line}, may hide or misplace definitions."
    ))
}

/// Why definitions may be missing.
fn gaps_note(outline: &Outline) -> Option<String> {
    let too_deep = outline.first_too_deep.map(|line| {
        format!("Definitions that are nested too deeply, from line {line}, are left out.")
    });
    syntax_note(outline)
        .into_iter()
        .chain(too_deep)
        .reduce(|first, second| format!("{first} {second}"))
}

fn not_found(outline: &Outline, element: &str) -> String {
    let names: BTreeSet<_> = outline
        .definitions
        .iter()
        .map(|found| outline.name(found))
        .collect();
    let nearest: Vec<_> = nearest_first(element, names.iter().map(String::as_str))
        .into_iter()
        .take(MAX_SUGGESTED)
        .map(excerpt)
        .collect();
    let mut message = if nearest.is_empty() {
        format!("`{element}` was not found: the file has no definitions.")
    } else {
        format!(
            "`{element}` was not found. The nearest are: {}.",
            nearest.join(", ")
        )
    };
    message.extend(gaps_note(outline).map(|note| format!(" {note}")));
    message
}
