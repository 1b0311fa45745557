//! The folder that the binary was started in, with the config that applies there.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::{
    args::Args,
    custom::{Kind, Manifest},
    files::cannot,
    run,
    trust::Trust,
};
use crate::{config::Config, error::Error};

pub(super) struct Project {
    /// Absolute, and with no links in it where the system resolves them.
    pub(super) root: PathBuf,
    pub(super) config_file: Option<PathBuf>,
    /// The defaults, then the file, then the flags.
    pub(super) config: Config,
}

impl Project {
    pub(super) fn open(args: &Args) -> Result<Self, Error> {
        let root = env::current_dir().map_err(cannot("find", Path::new("the current folder")))?;
        let config_file = args
            .config
            .clone()
            .or_else(|| run::config_file_of(args.task_id.as_deref()?));
        let mut config = config_file
            .as_ref()
            .map(Config::load)
            .transpose()?
            .unwrap_or_default();
        args.apply_to(&mut config);
        Ok(Self {
            root,
            config_file,
            config,
        })
    }

    pub(super) fn trust(&self) -> Trust {
        Trust::of(&self.root)
    }

    /// The folders of custom code, and their manifest.
    pub(super) fn code_paths(&self) -> Vec<PathBuf> {
        self.code_paths_in(&self.config)
    }

    /// Those too that a run with no config would build.
    pub(super) fn all_code_paths(&self) -> Vec<PathBuf> {
        [self.code_paths(), self.code_paths_in(&Config::default())].concat()
    }

    /// All that decides which code a later run executes, and where it sends keys.
    pub(super) fn sensitive_paths(&self) -> Vec<PathBuf> {
        let config_file = self.config_file.iter().map(|file| self.root.join(file));
        self.all_code_paths()
            .into_iter()
            .chain(config_file)
            .collect()
    }

    fn code_paths_in(&self, config: &Config) -> Vec<PathBuf> {
        let folders = Kind::ALL.iter().flat_map(|kind| kind.folders(config));
        let manifest = Manifest::path(&self.root, config);
        folders
            .map(|folder| self.root.join(folder))
            .chain([manifest])
            .collect()
    }
}
