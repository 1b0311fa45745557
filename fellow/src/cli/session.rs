//! What comes before and after all work with commands: trust, the build, and the catalog.

use std::{env, path::Path, process, sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use super::{
    Exit, Extension,
    args::{Action, Args},
    consent::{CHANGED, redirection, require_trust, server_to_trust, untrusted},
    custom::{self, Folders},
    files::{self, cannot},
    os,
    project::Project,
    redact::Redactor,
    secrets::Secrets,
    terminal,
    trust::Standing,
};
use crate::{
    builtins::Workspace,
    client::Client,
    command::{CommandOutput, Registry},
    error::Error,
    providers::Provider,
    yaml::{
        Catalog,
        client::{self, BASE_URL_VARIABLE, Preset},
    },
};

/// How long a command that ignores its cancellation may keep the process from ending.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Session<'a> {
    pub(super) args: &'a Args,
    pub(super) project: &'a Project,
    pub(super) folders: &'a Folders,
    pub(super) secrets: &'a Secrets,
    pub(super) catalog: Catalog,
    pub(super) enabled: Registry,
    pub(super) redactor: Redactor,
    /// Cancelled by Ctrl-C.
    pub(super) interrupted: CancellationToken,
}

pub(super) fn enter(
    project: Project,
    args: &Args,
    extension: Option<Extension>,
    work: impl AsyncFnOnce(&Session<'_>) -> Result<Exit, Error>,
) -> Result<Exit, Error> {
    let (config, folders) = (&project.config, Folders::scan(&project)?);
    let secrets = Secrets::load(&config.secrets_path)?;
    if extension.is_none() && folders.are_needed_by(config) {
        require_trust(&project, "build and run its custom code")?;
        return hand_over(&project, &folders, &secrets);
    }
    folders.warn_of_python(config);

    let mut catalog = built_in(&project)?;
    catalog.variables = secrets.variables();
    let catalog = extension
        .into_iter()
        .fold(catalog, |catalog, extend| extend(catalog));
    // This checks a preset's keys too, for the subcommands that never build a client.
    let redirection = redirection(&project, args, &secrets, &catalog)?;
    if let Some(act) = redirection
        .filter(|_| args.action.is_none())
        .or(server_to_trust(&project))
    {
        require_trust(&project, &act)?;
    }

    let runtime =
        tokio::runtime::Runtime::new().map_err(cannot("start", Path::new("a runtime")))?;
    let watch = match args.action {
        Some(Action::Commands { .. }) => None,
        _ => project.trust().watch(project.sensitive_paths())?,
    };
    let exit = runtime.block_on(async {
        let interrupted = listen_for_interruption()?;
        let Some(catalog) = interrupted
            .run_until_cancelled(catalog.connect(config))
            .await
        else {
            return Ok(Exit::Interrupted);
        };
        let catalog = catalog?;
        let enabled = config.registry(catalog.clone());
        let enabled = enabled.map_err(|error| folders.explain_unknown(error))?;
        let (project, folders, secrets) = (&project, &folders, &secrets);
        let redactor = Redactor::new(config, secrets);
        work(&Session {
            args,
            project,
            folders,
            secrets,
            catalog,
            enabled,
            redactor,
            interrupted,
        })
        .await
    });
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    if watch.map(|watch| watch.end()).transpose()? == Some(Standing::Withdrawn) {
        terminal::note(&format!(
            "Trust is withdrawn: {CHANGED}. Review it, then run `fellow trust`."
        ));
    }
    exit
}

impl Session<'_> {
    /// Hides secrets in a result, before the model, the terminal or a file gets it.
    pub(super) fn output_filter(&self) -> impl Fn(&str, CommandOutput) -> CommandOutput + use<> {
        let redactor = self.redactor.clone();
        move |_, output| output.map_text(|text| redactor.text(text))
    }

    /// The config's client, unless it would send a key where the project may not choose.
    pub(super) fn client(&self) -> Result<Arc<dyn Client>, Error> {
        let config = &self.project.config;
        if let Some((Provider::OpenAi, preset)) = Preset::of(config, &self.catalog)?
            && preset.base_url.is_none()
            && self.secrets.would_redirect_key()
        {
            return Err(Error::setup(format!(
                "{} sets {BASE_URL_VARIABLE}, but the key is in the environment, and that file cannot \
                 choose where such a key is sent: put both in the environment, or both in the file",
                config.secrets_path.display()
            )));
        }
        match redirection(self.project, self.args, self.secrets, &self.catalog)? {
            Some(act) if self.project.trust().standing()? != Standing::Trusted => {
                Err(untrusted(self.project, &act, ""))
            }
            _ => client::build(config, &self.catalog),
        }
    }
}

fn built_in(project: &Project) -> Result<Catalog, Error> {
    let own_files = [files::data_folder(), files::cache_folder()]
        .into_iter()
        .flatten();
    let secrets = project.root.join(&project.config.secrets_path);
    let protected = project
        .sensitive_paths()
        .into_iter()
        .chain(own_files)
        .chain([secrets]);
    let inside = protected.filter(|path| !project.root.starts_with(path));
    let workspace = inside.fold(Workspace::new(&project.root), Workspace::protect);
    let catalog = Catalog::from(workspace.commands()?);
    #[cfg(feature = "local")]
    let catalog = catalog.client(crate::yaml::client::LOCAL, super::progress::local_client);
    Ok(catalog)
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

fn listen_for_interruption() -> Result<CancellationToken, Error> {
    let interruption = os::interruption().map_err(cannot("listen for", Path::new("Ctrl-C")))?;
    let token = CancellationToken::new();
    let guard = token.clone().drop_guard();
    tokio::spawn(async move {
        interruption.await;
        drop(guard);
    });
    Ok(token)
}
