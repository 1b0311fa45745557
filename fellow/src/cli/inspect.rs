//! The subcommands that use commands without an agent: `commands`, `call` and `mcp`.

use serde_json::json;

use super::{
    Exit, approval,
    custom::Kind,
    session::Session,
    terminal::{self, DIM, FAILURE, PLAIN},
};
use crate::{
    command::{Command, Context, ContextBuilder, policy::Policy},
    error::Error,
    mcp::Server,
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
    let (name_width, origin_width) = (widest(|row| row.name.len()), widest(|row| row.origin.len()));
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
        match session.args.json {
            true => terminal::print_json(
                &json!({"name": name, "origin": origin, "enabled": policies.is_some(), "policies": policies}),
            ),
            false => terminal::print_line(
                style,
                &format!("{name:name_width$}  {origin:origin_width$}  {guards}"),
            ),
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
            "`{name}` is not enabled: list it under `commands` in the file that you give to \
             `--config`, or pass --commands '[\"{name}\"]'"
        )));
    }
    let context = match approval::approver(session.args) {
        Some(approver) => context(session).approver(approver),
        None => context(session).approver(|_| async {
            terminal::note("There is no terminal to ask on: pass --yes to approve the call.");
            false
        }),
    };
    let calling = session.enabled.call(name, arguments, &context.build());
    let Some(output) = session.interrupted.run_until_cancelled(calling).await else {
        return Ok(Exit::Interrupted);
    };
    let (style, exit) = if output.is_error() {
        (FAILURE, Exit::Failed)
    } else {
        (PLAIN, Exit::Finished)
    };
    match session.args.json {
        true => terminal::print_json(&json!(output)),
        false => terminal::print_line(style, output.text().trim_end_matches('\n')),
    }
    Ok(exit)
}

pub(super) async fn serve(session: &Session<'_>) -> Result<Exit, Error> {
    let mut context = context(session);
    // A model is optional here: without one, only a command that asks it fails.
    if let Ok(client) = session.client() {
        context = context.client(client);
    }
    if session.args.yes {
        context = context.approver(|_| async { true });
    }
    let serving = Server::new(session.enabled.clone())
        .context(context)
        .stdio();
    let served = session.interrupted.run_until_cancelled(serving).await;
    served.map_or(Ok(Exit::Interrupted), |served| {
        served.map(|()| Exit::Finished)
    })
}

fn context(session: &Session<'_>) -> ContextBuilder {
    let redactor = session.redactor.clone();
    Context::builder()
        .config(session.project.config.clone())
        .map_output(session.output_filter())
        .on_log(move |text| terminal::note(&redactor.text(text)))
}
