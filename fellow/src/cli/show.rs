//! `fellow show`.

use std::path::Path;

use serde_json::json;

use super::{
    args::Show,
    exit::Exit,
    other_store::{self, Reading},
    project::Project,
    stored::RunId,
    system::{files, terminal},
};
use crate::{Conversation, Error};

pub(super) async fn of_project(
    project: &Project,
    args: &Show,
    is_json: bool,
) -> Result<Exit, Error> {
    let runs = project.runs();
    let id = match &args.id {
        Some(id) => RunId::parse(id)?,
        None => {
            let none = || Error::setup("there are no runs in this folder");
            runs.all().into_iter().next().ok_or_else(none)?.0
        }
    };
    let chat = runs.conversation_for_reading(&id).await?;
    let page = args.html.as_ref().map(|file| project.started_in.join(file));
    show(&chat, page.as_deref(), args.full, is_json)
}

pub(super) async fn of_store(place: &str, args: &Show, is_json: bool) -> Result<Exit, Error> {
    let store = other_store::open(place, Reading::Journal).await?;
    let chat = Conversation::open(store, args.id.clone().unwrap_or_default()).await?;
    show(&chat, args.html.as_deref(), args.full, is_json)
}

fn show(
    chat: &Conversation,
    page: Option<&Path>,
    is_full: bool,
    is_json: bool,
) -> Result<Exit, Error> {
    if chat.journal().stored == 0 {
        let id = chat.id().unwrap_or_default();
        return Err(Error::setup(format!(
            "there is no conversation {id:?} here; `fellow runs` lists them"
        )));
    }
    let timeline = chat.timeline();
    match page {
        // The page takes the place of whatever has its name.
        Some(file) if file.exists() && !file.is_file() => {
            return Err(Error::setup(format!(
                "{} is not an ordinary file",
                file.display()
            )));
        }
        Some(file) => {
            files::write_private(file, &timeline.to_html())?;
            terminal::note(&format!("Wrote {}", file.display()));
        }
        None if is_json => terminal::print_json(&json!(timeline)),
        None if is_full => terminal::print(terminal::PLAIN, &format!("{timeline:#}")),
        None => terminal::print(terminal::PLAIN, &timeline.to_string()),
    }
    Ok(Exit::Finished)
}
