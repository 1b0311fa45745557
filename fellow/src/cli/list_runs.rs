//! `fellow runs`.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{
    exit::Exit,
    project::Project,
    stored::{PROJECT_JOURNALS, StoredRuns},
    system::terminal::{self, ATTENTION, DIM, PLAIN},
};
use crate::{Conversation, Error, text::excerpt};

const MAX_TASK_BYTES: usize = 60;

pub(super) async fn list(project: &Project, is_json: bool) -> Result<Exit, Error> {
    let runs = project.runs();
    let all = runs.all();
    let id_width = all
        .iter()
        .map(|(id, _)| id.to_string().len())
        .max()
        .unwrap_or(0)
        .max(2);
    let row = |[id, age, state, tokens, cost, task]: [&str; 6]| {
        format!("{id:id_width$}  {age:>10}  {state:12}  {tokens:>9}  {cost:>8}  {task}")
    };
    if !is_json && all.is_empty() {
        terminal::print_line(PLAIN, "There are no runs in this folder.");
    } else if !is_json {
        terminal::print_line(DIM, &row(["ID", "LAST", "STATE", "TOKENS", "COST", "TASK"]));
    }
    for (id, record) in &all {
        let chat = runs.conversation(id).await.ok();
        let state = match &record.stop {
            _ if runs.is_running(id) => "running",
            _ if chat.is_none() => "unreadable",
            Some(stop) => stop,
            None => "interrupted",
        };
        let usage = chat.as_ref().map(|chat| chat.usage()).unwrap_or_default();
        let doubts = chat.iter().flat_map(Conversation::unknown_outcomes);
        let in_doubt: Vec<_> = doubts.map(|effect| effect.name().to_owned()).collect();
        let cost = chat.and_then(|chat| chat.cost());
        let saved = record.saved.unwrap_or(SystemTime::UNIX_EPOCH);
        if is_json {
            let since_epoch = saved
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default();
            terminal::print_json(&json!({
                "task_id": id.to_string(), "state": state, "usage": usage, "cost": cost,
                "updated": since_epoch.as_secs(), "task": record.task, "in_doubt": in_doubt,
            }));
            continue;
        }
        let task = record.task.split_whitespace().collect::<Vec<_>>().join(" ");
        let line = row([
            &id.to_string(),
            &ago(saved.elapsed().unwrap_or_default()),
            &state.replace('_', " "),
            &usage.total_tokens().to_string(),
            &cost.map_or("-".to_owned(), |dollars| format!("${dollars:.4}")),
            &excerpt(&task, MAX_TASK_BYTES),
        ]);
        terminal::print_line(PLAIN, &line);
        if !in_doubt.is_empty() {
            let calls = in_doubt.join(", ");
            terminal::print_line(
                ATTENTION,
                &format!("  These calls may have taken effect: {calls}"),
            );
        }
    }
    let others: Vec<_> = runs
        .only_in_project()
        .iter()
        .map(ToString::to_string)
        .collect();
    if !others.is_empty() {
        terminal::note(&format!(
            "{PROJECT_JOURNALS} holds more, which `--task_id` opens in a trusted project: {}",
            others.join(", ")
        ));
    }
    let in_subfolder: Vec<_> = StoredRuns::of(&project.started_in)
        .all()
        .iter()
        .map(|(id, _)| id.to_string())
        .collect();
    if project.started_in != project.root && !in_subfolder.is_empty() {
        terminal::note(&format!(
            "These runs had only this folder as their workspace, and go on from here: {}",
            in_subfolder.join(", ")
        ));
    }
    Ok(Exit::Finished)
}

fn ago(age: Duration) -> String {
    match age.as_secs() / 60 {
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} d ago", minutes / 1440),
    }
}
