//! A run's `memory.json` and `metadata.json`.

use serde_json::json;

use super::Task;
use crate::{
    cli::{files, session::Session},
    conversation::Conversation,
    error::Error,
    message::Message,
    yaml::client::AgentLimits,
};

/// The effective config.
pub(super) fn write_metadata(session: &Session<'_>, task: &Task, model: &str) -> Result<(), Error> {
    let config = &session.project.config;
    if !config.metadata.log {
        return Ok(());
    }
    let mut client = json!(AgentLimits::of(config)?);
    client["model"] = model.into();
    for (key, value) in &config.ai_client.config {
        client[key] = value.clone();
    }
    let mut metadata = serde_json::to_value(config)
        .map_err(|error| Error::setup("cannot record the config").with_source(error))?;
    metadata["ai_client"]["config"] = client;
    session.redactor.config(&mut metadata);
    files::write_json(&task.path(&config.metadata.filepath), &metadata)
}

/// The instructions, and every message from the start.
pub(super) fn write_memory(
    session: &Session<'_>,
    task: &Task,
    chat: &Conversation,
) -> Result<(), Error> {
    let config = &session.project.config;
    if !config.memory.log {
        return Ok(());
    }
    let mut memory = json!([vec![Message::system(config.introduction())], chat.history()].concat());
    session.redactor.value(&mut memory);
    files::write_json(&task.path(&config.memory.filepath), &memory)
}
