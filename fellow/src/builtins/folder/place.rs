//! The folder, and the paths in it that a call may use.

use std::{
    borrow::Cow,
    fmt, io,
    path::{MAIN_SEPARATOR, Path, PathBuf},
    sync::{Arc, Mutex},
};

use cap_std::{ambient_authority, fs::Dir};

use super::{
    problem::{PathError, Problem},
    protection::{Protection, Rule},
    resolve::{check_new_part, resolve},
    survey::Survey,
};
use crate::{Context, builtins::secrets::Secrets, sync::lock};

/// A blacklist on this field speaks of a file, whichever field leads to it.
const FILE_FIELD: &str = "filepath";

pub(in crate::builtins) struct Folder {
    /// Every file is opened through this, so a link that appears after a check leads nowhere either.
    pub(super) dir: Dir,
    pub(super) root: PathBuf,
    pub(super) protection: Protection,
    pub(super) editing: Mutex<()>,
    /// Those of the host and of the environment.
    given_secrets: Secrets,
    /// The latest survey, with all secrets as of then. There is none until one is needed.
    surveyed: Mutex<Option<(Arc<Survey>, Arc<Secrets>)>>,
}

/// A path inside the folder, for one call. Nothing need be there.
#[derive(Clone)]
pub(in crate::builtins) struct Place<'a> {
    pub(super) folder: &'a Folder,
    pub(super) ctx: &'a Context,
    /// From the root, and empty for the root itself.
    pub(super) path: PathBuf,
}

impl Folder {
    pub(in crate::builtins) fn open(
        dir: &Path,
        rules: &[Rule],
        secrets: Secrets,
    ) -> io::Result<Self> {
        let root = dir.canonicalize()?;
        Ok(Self {
            dir: Dir::open_ambient_dir(&root, ambient_authority())?,
            protection: Protection::new(&root, rules)?,
            editing: Mutex::default(),
            root,
            given_secrets: secrets,
            surveyed: Mutex::default(),
        })
    }

    pub(in crate::builtins) fn root(&self) -> &Path {
        &self.root
    }

    /// The secrets, with those that the protected files held at the latest survey.
    pub(in crate::builtins) fn secrets(&self) -> Arc<Secrets> {
        let known = lock(&self.surveyed)
            .as_ref()
            .map(|(_, known)| known.clone());
        known.unwrap_or_else(|| self.survey().1)
    }

    /// Looks through the folder, and reads the protected files again if any has changed.
    pub(in crate::builtins) fn survey(&self) -> (Arc<Survey>, Arc<Secrets>) {
        let mut surveyed = lock(&self.surveyed);
        let survey = Survey::of(&self.root, &self.protection);
        surveyed.take_if(|(earlier, _)| **earlier != survey);
        let read = || {
            let secrets = self.given_secrets.with_files(&survey);
            (Arc::new(survey), Arc::new(secrets))
        };
        surveyed.get_or_insert_with(read).clone()
    }

    /// Where the argument `filepath` leads, through any links.
    pub(in crate::builtins) fn file<'a>(
        &'a self,
        given: &str,
        ctx: &'a Context,
    ) -> Result<Place<'a>, PathError> {
        self.place(FILE_FIELD, given, ctx)
    }

    /// Where the path in this argument leads, through any links.
    pub(in crate::builtins) fn place<'a>(
        &'a self,
        field: &str,
        given: &str,
        ctx: &'a Context,
    ) -> Result<Place<'a>, PathError> {
        let path = resolve(&self.root, Path::new(given)).map_err(|problem| problem.at(given))?;
        if path != Path::new(given) && self.protection.covers_as_written(Path::new(given)) {
            return Err(Problem::Protected.at(given));
        }
        self.admit(field, path, ctx)
            .map_err(|problem| problem.at(given))
    }

    /// As [`file`](Self::file), but a link at the end stands for itself.
    pub(in crate::builtins) fn file_or_link<'a>(
        &'a self,
        given: &str,
        ctx: &'a Context,
    ) -> Result<Place<'a>, PathError> {
        let path = Path::new(given);
        let is_root = resolve(&self.root, path).is_ok_and(|path| path == *"");
        match path.parent().zip(path.file_name()) {
            // The root's own parent is outside.
            Some((parent, name)) if !is_root => resolve(&self.root, parent)
                .and_then(|parent| self.admit(FILE_FIELD, parent.join(name), ctx))
                .map_err(|problem| problem.at(given)),
            _ => self.file(given, ctx),
        }
    }

    fn admit<'a>(
        &'a self,
        field: &str,
        path: PathBuf,
        ctx: &'a Context,
    ) -> Result<Place<'a>, Problem> {
        if self.protection.covers(&path) {
            return Err(Problem::Protected);
        }
        let place = Place {
            folder: self,
            ctx,
            path,
        };
        if place.is_blacklisted(field) {
            return Err(Problem::Blacklisted);
        }
        check_new_part(&self.root, &place.path)?;
        Ok(place)
    }
}

impl<'a> Place<'a> {
    /// The path from the root. It starts with `.`, so no program takes it for an option.
    pub(in crate::builtins) fn path(&self) -> PathBuf {
        Path::new(".").join(&self.path)
    }

    /// The path from this folder, which is above it.
    pub(in crate::builtins) fn path_from(&self, above: &Self) -> &Path {
        self.path.strip_prefix(&above.path).unwrap_or(&self.path)
    }

    pub(in crate::builtins) fn path_from_root(&self) -> &Path {
        &self.path
    }

    pub(in crate::builtins) fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub(in crate::builtins) fn context(&self) -> &'a Context {
        self.ctx
    }

    pub(in crate::builtins) fn secrets(&self) -> Arc<Secrets> {
        self.folder.secrets()
    }

    pub(in crate::builtins) fn error(&self, problem: impl Into<Problem>) -> PathError {
        problem.into().at(&self.to_string())
    }

    pub(super) fn absolute(&self) -> PathBuf {
        self.folder.root.join(&self.path)
    }

    /// Whether a policy of the call forbids the path, as a value of this field or as a file.
    pub(super) fn is_blacklisted(&self, field: &str) -> bool {
        if self.path == *"" {
            return false;
        }
        [&self.path, &self.absolute()].iter().any(|path| {
            let path = path.to_string_lossy();
            self.ctx.forbids_path(field, &path) || self.ctx.forbids_path(FILE_FIELD, &path)
        })
    }
}

/// The path from the root, on one line, with `/` on every system.
impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path == *"" {
            return f.write_str(".");
        }
        self.path
            .to_string_lossy()
            .chars()
            .try_for_each(|c| match c {
                MAIN_SEPARATOR => f.write_str("/"),
                c if c.is_control() => write!(f, "{}", c.escape_default()),
                c => write!(f, "{c}"),
            })
    }
}
