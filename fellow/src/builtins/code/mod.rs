//! `list_definitions` and `get_code`.

mod go;
mod language;
mod outline;
mod python;
mod rust;
mod script;

use std::io::Read;

use language::Language;
use outline::{Definition, Outline};

use super::{
    folder::{Folder, decoding},
    page::{Page, excerpt},
};
use crate::{CommandError, Context, State, command};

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
    Ok(match syntax_note(&outline) {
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
    Ok(
        match syntax_note(&outline).filter(|_| found.iter().any(|found| found.has_error)) {
            Some(note) => page.finish_with(&note),
            None => page.finish(),
        },
    )
}

fn read(filepath: &str, ctx: &Context, folder: &Folder) -> Result<Outline, CommandError> {
    let place = folder.place(filepath)?;
    let bytes = place.read(MAX_SOURCE_BYTES, ctx)?;
    let language = Language::of(&place.name()).ok_or_else(|| {
        format!("`{place}` is not named as a Rust, Python, JavaScript, TypeScript or Go file")
    })?;
    let mut text = Vec::new();
    decoding(&bytes[..]).read_to_end(&mut text)?;
    Outline::parse(
        String::from_utf8_lossy(&text).replace("\r\n", "\n"),
        language,
        ctx,
    )
}

fn syntax_note(outline: &Outline) -> Option<String> {
    let line = outline.first_error?;
    Some(format!(
        "A syntax error, noticed at line {line}, may hide or misplace definitions."
    ))
}

fn not_found(outline: &Outline, element: &str) -> String {
    let likeness = |definition: &Definition| {
        let name = outline.name(definition);
        (strsim::sorensen_dice(&name, element), name)
    };
    let mut names: Vec<_> = outline.definitions.iter().map(likeness).collect();
    names.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    names.dedup();
    let nearest: Vec<_> = names
        .iter()
        .take(MAX_SUGGESTED)
        .map(|(_, name)| excerpt(name))
        .collect();
    let mut message = match nearest.is_empty() {
        true => format!("`{element}` was not found: the file has no definitions."),
        false => format!(
            "`{element}` was not found. The nearest are: {}.",
            nearest.join(", ")
        ),
    };
    message.extend(syntax_note(outline).map(|note| format!(" {note}")));
    message
}
