//! The subcommands that use commands without an agent: `commands`, `call` and `mcp`.

use serde_json::json;

use super::{
    exit::Exit,
    project::{CONFIG_FILE, Kind},
    session::Session,
    system::terminal::{self, DIM, FAILURE, PLAIN},
};
use crate::{
    Command, Context, ContextBuilder, Conversation, Error, PendingCall, mcp::Server, policy::Policy,
};

struct Row<'a> {
    name: &'a str,
    origin: String,
    /// `None` if the command is not enabled.
    policies: Option<Vec<&'a str>>,
}

pub(super) fn list(session: &Session<'_>, all: bool) -> Result<Exit, Error> {
    let Session {
        enabled,
        catalog,
        folders,
        ..
    } = session;
    let mut names: Vec<_> = enabled.iter().map(Command::name).collect();
    for name in catalog
        .commands
        .iter()
        .map(Command::name)
        .chain(folders.names(Kind::Command))
    {
        if all && !names.contains(&name) {
            names.push(name);
        }
    }
    let row = |name| {
        let policies = enabled
            .get(name)
            .map(|_| enabled.policies_for(name).map(Policy::name).collect());
        Row {
            name,
            origin: origin(session, name),
            policies,
        }
    };
    let rows: Vec<_> = names.into_iter().map(row).collect();
    let widest = |length: fn(&Row<'_>) -> usize| rows.iter().map(length).max().unwrap_or(0);
    let name_width = widest(|row| row.name.len());
    let origin_width = widest(|row| row.origin.len());
    for Row {
        name,
        origin,
        policies,
    } in &rows
    {
        let (style, guards) = match policies {
            None => (DIM, "(not enabled)".to_owned()),
            Some(policies) if policies.is_empty() => (PLAIN, "(no policies)".to_owned()),
            Some(policies) => (PLAIN, policies.join(", ")),
        };
        if session.args.json {
            let is_enabled = policies.is_some();
            terminal::print_json(
                &json!({"name": name, "origin": origin, "enabled": is_enabled, "policies": policies}),
            );
        } else {
            terminal::print_line(
                style,
                &format!("{name:name_width$}  {origin:origin_width$}  {guards}"),
            );
        }
    }
    Ok(Exit::Finished)
}

fn origin(session: &Session<'_>, name: &str) -> String {
    let mut servers = session.catalog.servers.iter();
    let server = servers.find(|(_, tools)| tools.iter().any(|tool| tool == name));
    match (server, session.folders.file_of(Kind::Command, name)) {
        (Some((server, _)), _) => format!("mcp:{server}"),
        (None, Some(file)) => file.display().to_string(),
        (None, None) => "built-in".to_owned(),
    }
}

pub(super) async fn call(
    session: &Session<'_>,
    name: &str,
    arguments: &str,
) -> Result<Exit, Error> {
    let exists = session.catalog.commands.get(name).is_some()
        || session.folders.file_of(Kind::Command, name).is_some();
    if exists && session.enabled.get(name).is_none() {
        return Err(Error::setup(format!(
            "`{name}` is not enabled: list it under `commands` in the config, such as \
             {CONFIG_FILE}, or pass --commands '[\"{name}\"]'"
        )));
    }
    let context = if session.approver.can_answer() {
        let approver = session.approver.clone();
        context(session).approver(move |call| approver.clone().decide(call, Conversation::new()))
    } else {
        context(session).approver(|_| async {
            terminal::note("There is no terminal to ask on: pass --yes to approve the call.");
            false
        })
    };
    let calling = session.enabled.call(name, arguments, &context.build());
    let Some(output) = session
        .signals
        .interrupted()
        .run_until_cancelled(calling)
        .await
    else {
        return Ok(Exit::Interrupted);
    };
    if session.args.json {
        terminal::print_json(&json!(output));
    } else {
        let style = if output.is_error() { FAILURE } else { PLAIN };
        terminal::print_line(style, output.text().trim_end_matches('\n'));
    }
    Ok(if output.is_error() {
        Exit::Failed
    } else {
        Exit::Finished
    })
}

pub(super) async fn serve(session: &Session<'_>) -> Result<Exit, Error> {
    let mut context = context(session);
    // A model is optional here: without one, only a command that asks it fails.
    if session.project.config.max_cost.is_some() {
        terminal::note("Commands get no model, since `max_cost` can limit only a run.");
    } else if let Ok(client) = session.client() {
        context = context.config(session.config_with(&*client)).client(client);
    }
    if session.args.yes {
        context =
            context.approver(|call: PendingCall| async move { !call.repeats_unknown_outcome() });
    }
    let serving = Server::new(session.enabled.clone())
        .context(context)
        .stdio();
    match session
        .signals
        .interrupted()
        .run_until_cancelled(serving)
        .await
    {
        Some(served) => served.map(|()| Exit::Finished),
        None => Ok(Exit::Interrupted),
    }
}

fn context(session: &Session<'_>) -> ContextBuilder {
    let redactor = session.redactor.clone();
    Context::builder()
        .config(session.project.config.clone())
        .map_output(session.output_filter())
        .on_log(move |text| terminal::note(&redactor.text(text)))
}
