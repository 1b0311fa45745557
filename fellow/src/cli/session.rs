//! What comes before and after all work with commands: trust, the build, and the catalog.

use std::{env, path::Path, process, sync::Arc, time::Duration};

use tokio::runtime::Runtime;
use url::{Position, Url};

use super::{
    approval::Approver,
    args::{Action, Args},
    custom::{self, Extension, Folders},
    exit::Exit,
    project::{Kind, Project, Redactor, Secrets, Standing, Watch, consent},
    system::{
        files::{self, cannot},
        os,
        signals::Signals,
        terminal,
    },
    tokens::{self, TokenFiles},
};
use crate::{
    Catalog, Client, Command, CommandOutput, Config, Error, Provider, Registry,
    builtins::Workspace, error::cause_chain, mcp::OAuth, policy::RequireUserConfirmation,
    yaml::client,
};

/// How long a command that ignores its cancellation may keep the process from ending.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// The most time that the model can ask for a program, unless the config sets `workspace.timeout`.
const LONGEST_PROGRAM: Duration = Duration::from_secs(600);

pub(super) struct Session<'a> {
    pub(super) args: &'a Args,
    pub(super) project: &'a Project,
    pub(super) folders: &'a Folders,
    pub(super) catalog: Catalog,
    pub(super) enabled: Registry,
    pub(super) redactor: &'a Redactor,
    pub(super) approver: Approver,
    pub(super) signals: Signals,
    secrets: &'a Secrets,
}

pub(super) fn enter(
    project: &Project,
    args: &Args,
    extension: Option<Extension>,
    work: impl AsyncFnOnce(&Session<'_>) -> Result<Exit, Error>,
) -> Result<Exit, Error> {
    let config = &project.config;
    let folders = Folders::scan(project)?;
    let secrets = Secrets::load(&config.secrets_path)?;
    let needs_build = extension.is_none() && folders.are_needed_by(config);
    require_consent(project, args, &secrets, needs_build)?;
    if needs_build {
        return hand_over(project, &folders, &secrets);
    }
    secrets.report_doubts();
    folders.warn_of_python(config);

    let redactor = Redactor::new(config, &secrets);
    let workspace = workspace(project, &secrets, &redactor)?;
    let redactor = redactor.with(workspace.protected_values()?);
    let custom_names: Vec<_> = folders.names(Kind::Command).map(String::from).collect();
    let approver = Approver::new(args.yes, workspace.clone(), custom_names.clone());
    let mut catalog = Catalog::from(workspace.commands()?).oauth(OAuth::new(TokenFiles));
    catalog.variables = secrets.variables();
    catalog.unbuilt_commands = custom_names;
    catalog.unbuilt_policies = folders.names(Kind::Policy).map(String::from).collect();
    #[cfg(feature = "local")]
    let catalog = catalog.client(client::LOCAL, super::progress::local_client);

    let runtime = runtime()?;
    // A chat watches each of its turns, so that its user can edit the project between them.
    let watch = match args.action {
        Some(Action::Commands { .. } | Action::Chat { .. }) => None,
        _ => project.trust().watch(project.sensitive_paths())?,
    };
    let exit = runtime.block_on(async {
        let catalog = match extension {
            Some(extend) => extend(catalog).map_err(|cause| {
                Error::setup(format!(
                    "the custom code cannot start: {}",
                    cause_chain(&*cause)
                ))
            })?,
            None => catalog,
        };
        client::check(config, &catalog)?;
        let signals = Signals::listen().map_err(cannot("listen for", Path::new("Ctrl-C")))?;
        let interrupted = signals.interrupted();
        let Some(catalog) = interrupted
            .run_until_cancelled(connect(catalog, config, args))
            .await
        else {
            return Ok(Exit::Interrupted);
        };
        let catalog = catalog?;
        for notice in &catalog.notices {
            terminal::note(&redactor.text(notice));
        }
        let session = Session {
            enabled: config.registry(catalog.clone())?,
            folders: &folders,
            secrets: &secrets,
            redactor: &redactor,
            args,
            project,
            catalog,
            approver,
            signals,
        };
        work(&session).await
    });
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    watch.map(Watch::end).transpose()?;
    exit.map_err(|error| redactor.error(error))
}

impl Session<'_> {
    /// Hides secrets in a result, before the model, the terminal or a file gets it.
    pub(super) fn output_filter(&self) -> impl Fn(&str, CommandOutput) -> CommandOutput + use<> {
        let redactor = self.redactor.clone();
        move |_, output| output.map_text(|text| redactor.text(&text))
    }

    /// What the user has written, as the model may read it.
    pub(super) fn without_secrets(&self, text: &str) -> String {
        let shown = self.redactor.text(text);
        if shown != text {
            terminal::note("The task holds a known secret. The model reads [hidden] in its place.");
        }
        shown
    }

    /// The config's client, unless it would send a key where the project may not choose.
    pub(super) fn client(&self) -> Result<Arc<dyn Client>, Error> {
        let config = &self.project.config;
        let settings = &config.ai_client.config;
        if let Some(key) = self.project.flags.missing_secret() {
            return Err(Error::setup(format!(
                "this run had `{key}` from --ai_client.config, and no secret is stored: give it again"
            )));
        }
        for key in client::key_variables_of(&config.ai_client.client) {
            if let Some(url) = self.secrets.redirection_of(key)
                && !settings.contains_key("base_url")
            {
                return Err(Error::setup(format!(
                    "{} sets {url}, but the key is in the environment or among your own secrets, and that \
                     file cannot choose where such a key is sent: put both in the same place",
                    config.secrets_path.display()
                )));
            }
        }
        let trust = self.project.trust();
        if let Some(act) = consent::acts_on_keys(self.project, self.secrets).first()
            && trust.standing()? != Standing::Trusted
        {
            return Err(trust.refusal(act));
        }
        client::build(config, &self.catalog)
    }

    /// The provider and the model, with the server's host where that is not the provider's own.
    pub(super) fn describe(&self, client: &dyn Client) -> String {
        let keys = &self.project.config.ai_client;
        let variables = &self.catalog.variables;
        let in_config = keys
            .config
            .get("base_url")
            .and_then(|url| variables.expand(url.as_str()?).ok());
        let in_variable = || {
            keys.client
                .parse::<Provider>()
                .ok()?
                .url_from(|name| variables.get(name))
        };
        let url = in_config
            .or_else(in_variable)
            .and_then(|url| Url::parse(&url).ok());
        let place =
            url.map(|url| format!(" at {}", &url[Position::BeforeHost..Position::AfterPort]));
        format!(
            "{}:{}{}",
            keys.client,
            client.model(),
            place.unwrap_or_default()
        )
    }

    /// The config as commands get it, which names the model even where that is the default one.
    pub(super) fn config_with(&self, client: &dyn Client) -> Config {
        let mut config = self.project.config.clone();
        config
            .ai_client
            .config
            .insert("model".to_owned(), client.model().into());
        config
    }
}

/// Starts the MCP servers. A tool asks as a program does, unless it is believed to be read-only.
async fn connect(catalog: Catalog, config: &Config, args: &Args) -> Result<Catalog, Error> {
    let lists_all = matches!(args.action, Some(Action::Commands { all: true }));
    let mut others = Vec::from_iter(&config.mcp_servers);
    others.retain(|(name, server)| {
        lists_all && !server.disabled && !catalog.is_enabled(name, config)
    });
    let mut catalog = catalog.connect(config).await?;
    for (name, server) in others {
        if let Err(error) = catalog.add_server(name, server, config).await {
            catalog.notices.push(error.to_string());
        }
    }
    for tool in catalog.servers.values().flatten() {
        if !catalog
            .commands
            .get(tool)
            .is_some_and(Command::is_read_only)
        {
            catalog
                .commands
                .policy_for(tool, RequireUserConfirmation::default());
        }
    }
    Ok(catalog)
}

fn require_consent(
    project: &Project,
    args: &Args,
    secrets: &Secrets,
    needs_build: bool,
) -> Result<(), Error> {
    let mut acts = Vec::new();
    if needs_build {
        acts.push("build and run its custom code".to_owned());
    }
    acts.extend(consent::acts_on_commands(
        &project.from_file,
        &project.root,
    )?);
    if args.runs_agent() {
        acts.extend(consent::acts_on_files(&project.from_file, &project.root));
        acts.extend(consent::acts_on_keys(project, secrets));
    }
    if acts.is_empty() {
        return Ok(());
    }
    project.require_trust(&acts.join(", and "))
}

fn workspace(
    project: &Project,
    secrets: &Secrets,
    redactor: &Redactor,
) -> Result<Workspace, Error> {
    let mut workspace = project
        .config
        .workspace_with(&project.root, &secrets.variables())?
        .longest_asked_timeout(LONGEST_PROGRAM);
    let mut own_files = project.sensitive_paths();
    own_files.push(project.root.join(&project.config.secrets_path));
    own_files.extend(files::config_folder());
    own_files.extend(files::data_folder());
    own_files.extend(files::cache_folder());
    for path in own_files {
        if !project.root.starts_with(&path) {
            workspace = workspace.reserve(path);
        }
    }
    let workspace = tokens::folder()
        .into_iter()
        .fold(workspace, Workspace::hide_files_in);
    Ok(redactor.known().iter().fold(workspace, Workspace::hide))
}

fn hand_over(project: &Project, folders: &Folders, secrets: &Secrets) -> Result<Exit, Error> {
    if project
        .config_file
        .as_ref()
        .is_some_and(|file| !file.is_file())
    {
        return Err(Error::setup(
            "with custom code the config is read twice, so it cannot be a pipe",
        ));
    }
    let program = custom::build(project, folders)?;
    let mut command = process::Command::new(&program);
    command
        .args(env::args_os().skip(1))
        .current_dir(&project.started_in)
        .envs(secrets.variables().fallback);
    os::hand_over(&mut command)
        .map(|never| match never {})
        .map_err(cannot("run", &program))
}

pub(super) fn runtime() -> Result<Runtime, Error> {
    Runtime::new().map_err(cannot("start", Path::new("a runtime")))
}
