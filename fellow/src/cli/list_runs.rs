//! `fellow runs`.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{
    exit::Exit,
    other_store::{self, Reading},
    project::Project,
    stored::{PROJECT_JOURNALS, StoredRuns},
    system::terminal::{self, ATTENTION, DIM, PLAIN},
};
use crate::{
    Conversation, ConversationQuery, Error, Usage,
    event::timeline::words::dollars,
    journal::is_users,
    text::{excerpt, on_one_line},
};

const MAX_TASK_BYTES: usize = 60;

struct Row {
    id: String,
    updated: SystemTime,
    state: String,
    task: String,
    usage: Usage,
    cost: Option<f64>,
    /// The commands of the calls that may have taken effect.
    in_doubt: Vec<String>,
}

impl Row {
    /// `chat` is `None` if it cannot be read.
    fn new(
        id: String,
        updated: Option<SystemTime>,
        state: &str,
        task: &str,
        chat: Option<&Conversation>,
    ) -> Self {
        let doubts = chat.into_iter().flat_map(Conversation::unknown_outcomes);
        Self {
            id,
            updated: updated.unwrap_or(SystemTime::UNIX_EPOCH),
            state: state.to_owned(),
            task: task.to_owned(),
            usage: chat.map(Conversation::usage).unwrap_or_default(),
            cost: chat.and_then(Conversation::cost),
            in_doubt: doubts.map(|effect| effect.name().to_owned()).collect(),
        }
    }
}

pub(super) async fn of_store(place: &str, limit: u16, is_json: bool) -> Result<Exit, Error> {
    let store = other_store::open(place, Reading::List).await?;
    let page = store
        .find(&ConversationQuery::new().limit(limit.into()))
        .await?;
    let mut rows = Vec::new();
    for info in page.conversations() {
        let chat = Conversation::open(store.clone(), info.id()).await.ok();
        let status = json!(info.status());
        let state = status
            .as_str()
            .filter(|_| chat.is_some())
            .unwrap_or("unreadable");
        let prompt = chat.iter().flat_map(Conversation::history).find(is_users);
        let task = prompt
            .as_ref()
            .map(|prompt| prompt.text())
            .unwrap_or_default();
        rows.push(Row::new(
            info.id().to_owned(),
            info.updated_at(),
            state,
            &task,
            chat.as_ref(),
        ));
    }
    print(&rows, "There are no conversations in this store.", is_json);
    if page.next().is_some() {
        terminal::note(&format!(
            "These are the latest {limit}; --limit lists more."
        ));
    }
    Ok(Exit::Finished)
}

pub(super) async fn of_project(project: &Project, is_json: bool) -> Result<Exit, Error> {
    let runs = project.runs();
    let mut rows = Vec::new();
    for (id, record) in &runs.all() {
        let chat = runs.conversation(id).await.ok();
        let state = match &record.stop {
            _ if runs.is_running(id) => "running",
            _ if chat.is_none() => "unreadable",
            Some(stop) => stop,
            None => "interrupted",
        };
        rows.push(Row::new(
            id.to_string(),
            record.saved,
            state,
            &record.task,
            chat.as_ref(),
        ));
    }
    print(&rows, "There are no runs in this folder.", is_json);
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

fn print(rows: &[Row], if_empty: &str, is_json: bool) {
    if is_json {
        return rows.iter().for_each(print_json);
    }
    if rows.is_empty() {
        return terminal::print_line(PLAIN, if_empty);
    }
    let id_width = rows.iter().map(|row| row.id.len()).fold(2, usize::max);
    let line = |[id, age, state, tokens, cost, task]: [&str; 6]| {
        format!("{id:id_width$}  {age:>10}  {state:12}  {tokens:>9}  {cost:>8}  {task}")
    };
    terminal::print_line(
        DIM,
        &line(["ID", "LAST", "STATE", "TOKENS", "COST", "TASK"]),
    );
    for row in rows {
        let task = row.task.split_whitespace().collect::<Vec<_>>().join(" ");
        let cells = line([
            &on_one_line(&row.id),
            &ago(row.updated.elapsed().unwrap_or_default()),
            &row.state.replace('_', " "),
            &row.usage.total_tokens().to_string(),
            &row.cost.map_or("-".to_owned(), dollars),
            &excerpt(&task, MAX_TASK_BYTES),
        ]);
        terminal::print_line(PLAIN, &cells);
        if !row.in_doubt.is_empty() {
            let calls = row.in_doubt.join(", ");
            terminal::print_line(
                ATTENTION,
                &format!("  These calls may have taken effect: {calls}"),
            );
        }
    }
}

fn print_json(row: &Row) {
    let since_epoch = row.updated.duration_since(SystemTime::UNIX_EPOCH);
    terminal::print_json(&json!({
        "task_id": row.id, "state": row.state, "usage": row.usage, "cost": row.cost,
        "updated": since_epoch.unwrap_or_default().as_secs(), "task": row.task, "in_doubt": row.in_doubt,
    }));
}

fn ago(age: Duration) -> String {
    match age.as_secs() / 60 {
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} d ago", minutes / 1440),
    }
}
