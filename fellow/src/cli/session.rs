//! What comes before and after all work with commands: trust, the build, and the catalog.

use std::{env, path::Path, process, sync::Arc, time::Duration};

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
    },
};
use crate::{
    Catalog, Client, CommandOutput, Config, Error, Registry, builtins::Workspace,
    error::cause_chain, yaml::client,
};

/// How long a command that ignores its cancellation may keep the process from ending.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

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
    let custom_names: Vec<_> = folders.names(Kind::Command).map(String::from).collect();
    let approver = Approver::new(args.yes, workspace.clone(), custom_names.clone());
    let mut catalog = Catalog::from(workspace.commands()?);
    catalog.variables = secrets.variables();
    catalog.unbuilt_commands = custom_names;
    catalog.unbuilt_policies = folders.names(Kind::Policy).map(String::from).collect();
    #[cfg(feature = "local")]
    let catalog = catalog.client(client::LOCAL, super::progress::local_client);

    let runtime =
        tokio::runtime::Runtime::new().map_err(cannot("start", Path::new("a runtime")))?;
    // A chat watches each of its turns, so that its user can edit the project between them.
    let watch = match args.action {
        Some(Action::Commands { .. } | Action::Chat) => None,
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
            .run_until_cancelled(catalog.connect(config))
            .await
        else {
            return Ok(Exit::Interrupted);
        };
        let catalog = catalog?;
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
    exit.map_err(|error| without_secrets(error, &redactor))
}

impl Session<'_> {
    /// Hides secrets in a result, before the model, the terminal or a file gets it.
    pub(super) fn output_filter(&self) -> impl Fn(&str, CommandOutput) -> CommandOutput + use<> {
        let redactor = self.redactor.clone();
        move |_, output| output.map_text(|text| redactor.text(&text))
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
                    "{} sets {url}, but the key is in the environment, and that file cannot choose \
                     where such a key is sent: put both in the environment, or both in the file",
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
        .workspace_with(&project.root, &secrets.variables())?;
    let mut own_files = project.sensitive_paths();
    own_files.push(project.root.join(&project.config.secrets_path));
    own_files.extend(files::data_folder());
    own_files.extend(files::cache_folder());
    for path in own_files {
        if !project.root.starts_with(&path) {
            workspace = workspace.protect(path);
        }
    }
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
        .envs(secrets.variables().fallback);
    os::hand_over(&mut command)
        .map(|never| match never {})
        .map_err(cannot("run", &program))
}

fn without_secrets(error: Error, redactor: &Redactor) -> Error {
    let message = cause_chain(&error);
    let hidden = redactor.text(&message);
    if hidden == message {
        error
    } else {
        Error::new(error.kind(), hidden)
    }
}
