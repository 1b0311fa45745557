//! Which task a command line means, and what is kept of it so that a later one can go on.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    cli::{args::Args, files, project::Project, terminal::shell_word},
    config::Config,
    conversation::{Conversation, FileStore},
    error::Error,
    message::is_legal_name,
};

const JOURNALS: &str = ".fellow/journals";

pub(in crate::cli) struct Task {
    id: TaskId,
    text: String,
    is_follow_up: bool,
}

struct TaskId {
    shown: String,
    /// The form in paths, where a UUID has no dashes.
    plain: String,
}

/// What a run needs beside its conversation.
#[derive(Serialize, Deserialize)]
struct Kept {
    task: String,
    config_file: Option<PathBuf>,
}

/// The config file that was named when the task of this id last ran.
pub(in crate::cli) fn config_file_of(id: &str) -> Option<PathBuf> {
    files::read_json::<Kept>(&TaskId::parse(id).ok()?.kept_at())?.config_file
}

impl TaskId {
    fn parse(id: &str) -> Result<Self, Error> {
        match Uuid::try_parse(id) {
            Ok(uuid) => Ok(Self::of(uuid)),
            Err(_) if is_legal_name(id) => Ok(Self {
                shown: id.to_owned(),
                plain: id.to_owned(),
            }),
            Err(_) => Err(Error::setup(
                "a task's id is a UUID, or 1 to 64 ASCII letters, digits, `_` or `-`",
            )),
        }
    }

    fn of(uuid: Uuid) -> Self {
        Self {
            shown: uuid.to_string(),
            plain: uuid.simple().to_string(),
        }
    }

    fn kept_at(&self) -> PathBuf {
        Path::new(JOURNALS).join(format!("{}.task.json", self.plain))
    }
}

impl Task {
    pub(in crate::cli) fn resolve(args: &Args, project: &Project) -> Result<Self, Error> {
        let config = &project.config;
        let id = config
            .task_id()
            .map_or_else(|| Ok(TaskId::of(Uuid::new_v4())), TaskId::parse)?;
        let earlier = files::read_json::<Kept>(&id.kept_at()).map(|kept| kept.task);
        // `--task_id` alone goes on, even if the file has a task that `--task` once overrode.
        let goes_on = earlier.is_some() && args.task_id.is_some() && args.task.is_none();
        let given = config
            .task()
            .filter(|task| !goes_on && !task.trim().is_empty());
        let is_follow_up = given.is_some() && earlier.is_some() && given != earlier.as_deref();
        match (given.map(String::from).or(earlier), config.task_id()) {
            (Some(text), _) => Ok(Self {
                id,
                text,
                is_follow_up,
            }),
            (None, Some(id)) => Err(Error::setup(format!(
                "no run in this folder has the id {id}: check it, or give `--task` to start one"
            ))),
            (None, None) => Err(Error::setup(
                "there is no task: give `--task \"...\"`, or `task` in the config. See `fellow --help`.",
            )),
        }
    }

    pub(in crate::cli) fn describe_in(&self, config: &mut Config) {
        (config.task, config.task_id) = (Some(self.text.clone()), Some(self.id.shown.clone()));
    }

    pub(super) fn id(&self) -> &str {
        &self.id.shown
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Whether it is a new task for the conversation of an earlier one.
    pub(super) fn is_follow_up(&self) -> bool {
        self.is_follow_up
    }

    pub(super) fn path(&self, template: &str) -> PathBuf {
        template.replace("{{task_id}}", &self.id.plain).into()
    }

    pub(super) async fn conversation(&self) -> Result<Conversation, Error> {
        Conversation::open(FileStore::new(JOURNALS), &self.id.plain).await
    }

    pub(super) fn save(&self, project: &Project) -> Result<(), Error> {
        let kept = Kept {
            task: self.text.clone(),
            config_file: project.config_file.clone(),
        };
        files::write_json(&self.id.kept_at(), &kept)
    }

    pub(super) fn command_to_go_on(&self, args: &Args) -> String {
        let flags: String = args
            .to_repeat
            .iter()
            .map(|word| shell_word(word) + " ")
            .collect();
        format!("fellow {flags}--task_id {}", self.id.shown)
    }
}
