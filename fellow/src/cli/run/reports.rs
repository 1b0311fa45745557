//! The files that a run leaves in the project, for people to read. The run does not need them, so
//! one that cannot be written is reported, and the run goes on.

use std::{fs::File, io::Write, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    Config, Conversation, Error, Message,
    cli::{
        project::{Project, Redactor},
        stored::{PROJECT_JOURNALS, RunId},
        system::{files, git, terminal},
    },
    yaml::client::AgentLimits,
};

const DEFAULT_FOLDER: &str = ".fellow/runs";

pub(super) struct Reports<'a> {
    project: &'a Project,
    redactor: &'a Redactor,
    id: RunId,
}

impl<'a> Reports<'a> {
    pub(super) fn new(project: &'a Project, redactor: &'a Redactor, id: RunId) -> Self {
        Self {
            project,
            redactor,
            id,
        }
    }

    pub(super) fn open_log(&self) -> Option<File> {
        let log = &self.project.config.log;
        if !log.active {
            return None;
        }
        let open = || {
            let path = self.prepare(&log.filepath)?;
            let mut file = files::open_to_append(&path)?;
            writeln!(file, "# Task {}\n", self.id).map_err(files::cannot("write", &path))?;
            Ok(file)
        };
        open().inspect_err(|error| go_on_without("log", error)).ok()
    }

    /// The effective config.
    pub(super) fn write_metadata(&self, config: &Config) {
        if !config.metadata.log {
            return;
        }
        let write = || {
            let mut client = json!(AgentLimits::of(config)?);
            for (key, value) in &config.ai_client.config {
                client[key] = value.clone();
            }
            let mut metadata: Value = config.get("")?;
            metadata["ai_client"]["config"] = client;
            self.redactor.config(&mut metadata);
            files::write_json(&self.prepare(&config.metadata.filepath)?, &metadata)
        };
        write().unwrap_or_else(|error| go_on_without("metadata file", &error));
    }

    /// The instructions, and every message from the start.
    pub(super) fn write_memory(&self, instructions: &str, chat: &Conversation) {
        let memory = &self.project.config.memory;
        if !memory.log {
            return;
        }
        let mut messages = json!([vec![Message::system(instructions)], chat.history()].concat());
        self.redactor.value(&mut messages);
        self.prepare(&memory.filepath)
            .and_then(|path| files::write_json(&path, &messages))
            .unwrap_or_else(|error| go_on_without("memory file", &error));
    }

    /// The file's path. A transcript is kept out of git, wherever it is.
    fn prepare(&self, template: &str) -> Result<PathBuf, Error> {
        let path = self.project.own_file(&self.id.fill(template))?;
        let default_folder = self.project.root.join(DEFAULT_FOLDER);
        if path.starts_with(&default_folder) {
            git::ignore_folder(&default_folder)?;
        } else if path.is_file() || !path.exists() {
            git::keep_out(&path, &self.project.root)?;
        }
        if let Ok(journals) = self.project.own_file(PROJECT_JOURNALS.as_ref())
            && journals.is_dir()
        {
            git::ignore_folder(&journals)?;
        }
        Ok(path)
    }
}

fn go_on_without(what: &str, error: &Error) {
    terminal::note(&format!("The run goes on without its {what}: {error}"));
}
