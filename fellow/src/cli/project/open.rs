//! Works out which config and which run a command line means.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::{
    layout::{CONFIG_FILE, code_paths},
    root,
    trust::{Standing, Trust},
    user_config,
};
use crate::{
    Config, Error,
    cli::{
        args::{Action, Args},
        flags::Flags,
        stored::{PROJECT_JOURNALS, Record, RunId, StoredRuns},
        system::{files::cannot, paths, terminal},
    },
    yaml::variables::Variables,
};

pub(in crate::cli) struct Project {
    /// Absolute, and with no links in it where the system resolves them.
    pub(in crate::cli) root: PathBuf,
    /// The root, or a folder beneath it. The process itself has moved to the root.
    pub(in crate::cli) started_in: PathBuf,
    /// The one that `--config` named, now or earlier in the run.
    pub(in crate::cli) named_config: Option<PathBuf>,
    /// That one, or the one that was found.
    pub(in crate::cli) config_file: Option<PathBuf>,
    /// The defaults, then the user's config, then the file, then the flags.
    pub(in crate::cli) config: Config,
    /// The keys as far as the file decides them, and not the user's flags.
    pub(in crate::cli) from_file: Config,
    /// Those of this command line, over those of the run's earlier ones.
    pub(in crate::cli) flags: Flags,
    /// The run that is named, and its record if it has one.
    pub(in crate::cli) run_id: Option<RunId>,
    pub(in crate::cli) earlier: Option<Record>,
}

impl Project {
    pub(in crate::cli) fn open(args: &Args) -> Result<Self, Error> {
        let started_in =
            env::current_dir().map_err(cannot("find", Path::new("the current folder")))?;
        let root = root::root_for(args, &started_in);
        // A config's paths, custom code and MCP servers all count from the working folder.
        env::set_current_dir(&root).map_err(cannot("enter", &root))?;
        let runs = StoredRuns::of(&root);
        let mut run_id = args.task_id.as_deref().map(RunId::parse).transpose()?;
        if args.continues {
            let none = || Error::setup("there is no run to continue in this folder");
            run_id = Some(runs.all().into_iter().next().ok_or_else(none)?.0);
        }
        let mut earlier = run_id
            .as_ref()
            .map(|id| record_of(id, &root))
            .transpose()?
            .flatten();

        let earlier_config = earlier
            .as_ref()
            .and_then(|record| record.config_file.clone());
        let named_config = match &args.config {
            Some(_) if root != started_in => Some(CONFIG_FILE.into()),
            named => named.clone().or(earlier_config),
        };
        let config_file = match &named_config {
            Some(file) => Some(file.clone()),
            None => found_config(&root, &started_in, args)?,
        };
        let file = config_file
            .as_ref()
            .map(Config::load)
            .transpose()?
            .unwrap_or_default();
        if args.runs_agent()
            && run_id.is_none()
            && let Some(id) = file.task_id()
        {
            let id = RunId::parse(id)?;
            earlier = record_of(&id, &root)?;
            run_id = Some(id);
        }

        let mut config = match user_config::load()? {
            Some(user) => user_config::beneath(&file, user)?,
            None => file.clone(),
        };
        let subfolder = started_in.strip_prefix(&root).unwrap_or(Path::new(""));
        let mut flags = args
            .flags
            .clone()
            .with_model_resolved()
            .with_paths_from(subfolder);
        if let Some(record) = &earlier {
            flags = flags.over(record.flags.clone(), &config);
        }
        flags.apply_to(&mut config);
        let mut from_file = file;
        flags.erase_from(&mut from_file);
        Ok(Self {
            config: with_paths_expanded(config)?,
            from_file: with_paths_expanded(from_file)?,
            root,
            started_in,
            named_config,
            config_file,
            flags,
            run_id,
            earlier,
        })
    }

    pub(in crate::cli) fn trust(&self) -> Trust {
        Trust::of(&self.root)
    }

    pub(in crate::cli) fn runs(&self) -> StoredRuns {
        StoredRuns::of(&self.root)
    }

    /// Goes on if the project is trusted, or if the user now trusts it to do this.
    pub(in crate::cli) fn require_trust(&self, act: &str) -> Result<(), Error> {
        self.trust().require(act, self.sensitive_paths())
    }

    /// The folders of custom code, and their manifest.
    pub(in crate::cli) fn code_paths(&self) -> Vec<PathBuf> {
        code_paths(&self.root, &self.config)
    }

    /// Those too that a run with no config would build.
    pub(in crate::cli) fn all_code_paths(&self) -> Vec<PathBuf> {
        [
            self.code_paths(),
            code_paths(&self.root, &Config::default()),
        ]
        .concat()
    }

    /// All that decides which code a later run executes, and where it sends keys.
    pub(in crate::cli) fn sensitive_paths(&self) -> Vec<PathBuf> {
        let mut sensitive = self.all_code_paths();
        sensitive.push(self.root.join(CONFIG_FILE));
        sensitive.extend(self.config_file.iter().map(|file| self.root.join(file)));
        sensitive
    }

    /// The absolute path of a file that the binary is to write, unless a link in the project would
    /// lead the write elsewhere.
    pub(in crate::cli) fn own_file(&self, path: &Path) -> Result<PathBuf, Error> {
        let whole = self.root.join(path);
        let written = paths::as_written(&whole);
        if written.starts_with(&self.root) && paths::resolved(&whole) != written {
            return Err(Error::setup(format!(
                "cannot write {}: it leads through a link, and Fellow follows none to its own files",
                path.display()
            )));
        }
        Ok(written)
    }
}

/// A run that is only in the project's own folder may have come with a clone, approvals and all.
fn record_of(id: &RunId, root: &Path) -> Result<Option<Record>, Error> {
    let runs = StoredRuns::of(root);
    if let Some(own) = runs.record(id) {
        return Ok(Some(own));
    }
    let Some(record) = runs.record_in_project(id) else {
        return Ok(None);
    };
    let act = format!("go on with the run {id} that it holds in {PROJECT_JOURNALS}");
    Trust::of(root).require(&act, Vec::new())?;
    Ok(Some(record))
}

/// To call commands without a config that is there would drop its limits, and may choose another model.
fn found_config(root: &Path, started_in: &Path, args: &Args) -> Result<Option<PathBuf>, Error> {
    let needs_none = matches!(
        args.action,
        Some(
            Action::Init
                | Action::Trust { .. }
                | Action::Schema
                | Action::Runs { .. }
                | Action::Show(_)
        )
    );
    let Some(found) = root::nearest_config(started_in).filter(|_| !needs_none) else {
        return Ok(None);
    };
    if found != root.join(CONFIG_FILE) {
        let why = if found.ends_with(CONFIG_FILE) && !found.ends_with(".fellow/fellow.yml") {
            format!("this run began in {} without it", root.display())
        } else {
            format!("a project's config is called {CONFIG_FILE}, at its root")
        };
        let unused = format!("{} is not read, since {why}", found.display());
        if args.calls_commands() {
            return Err(Error::setup(format!(
                "{unused}. To go on, name a config with --config."
            )));
        }
        terminal::note(&format!("{unused}."));
        return Ok(None);
    }
    let trust = Trust::of(root);
    if trust.standing()? == Standing::Unknown && !args.calls_commands() {
        terminal::note(&format!(
            "{CONFIG_FILE} is not read, since this project is not trusted. Review it, then run `fellow trust`."
        ));
        return Ok(None);
    }
    trust.require(
        &format!("use its {CONFIG_FILE} without --config"),
        Vec::new(),
    )?;
    Ok(Some(CONFIG_FILE.into()))
}

/// Fills `~` and variables into the paths that only the binary uses.
pub(super) fn with_paths_expanded(mut config: Config) -> Result<Config, Error> {
    let origin = config.origin.clone();
    let expand = |key: &[&str], path: &Path| {
        let expanded = Variables::default().expand_path(path);
        expanded.map_err(|problem| origin.mistake(key, problem))
    };
    for (section, path) in [
        ("log", &mut config.log.filepath),
        ("memory", &mut config.memory.filepath),
        ("metadata", &mut config.metadata.filepath),
    ] {
        *path = expand(&[section, "filepath"], Path::new(path))?
            .to_string_lossy()
            .into_owned();
    }
    for (key, folders) in [
        ("custom_commands_paths", &mut config.custom_commands_paths),
        ("custom_policies_paths", &mut config.custom_policies_paths),
        ("custom_clients_paths", &mut config.custom_clients_paths),
    ] {
        for folder in folders {
            *folder = expand(&[key], folder)?;
        }
    }
    config.secrets_path = expand(&["secrets_path"], &config.secrets_path)?;
    Ok(config)
}
