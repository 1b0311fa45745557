//! Keeps a command that overrides a built-in one to the paths that the built-in one may use.

use async_trait::async_trait;

use super::folder::{Folder, PathError};
use crate::{
    CommandError, Context, State,
    policy::{Decision, Invocation, Policy},
};

/// The policy's name in listings.
pub(crate) const PATH_POLICY: &str = "workspace_paths";
/// An override has an input of its own, so this has more than the built-in commands' names.
const PATH_FIELDS: [&str; 8] = [
    "destination",
    "dir",
    "directory",
    "file",
    "filename",
    "folder",
    "source",
    "target",
];

pub(super) struct WorkspacePaths {
    folder: State<Folder>,
    /// The built-in command, whatever name it has been given since.
    built_in: String,
}

impl WorkspacePaths {
    pub(super) fn new(folder: State<Folder>, built_in: &str) -> Self {
        Self {
            folder,
            built_in: built_in.to_owned(),
        }
    }

    fn check_path(&self, field: &str, given: &str, ctx: &Context) -> Result<(), PathError> {
        let place = match (self.built_in.as_str(), field) {
            ("delete_file" | "move_file", "filepath") => {
                return self.folder.file_or_link(given, ctx).map(drop);
            }
            ("run_pytest", "target") => {
                let (file, _test) = given.split_once("::").unwrap_or((given, ""));
                self.folder.place(field, file, ctx)?
            }
            _ => self.folder.place(field, given, ctx)?,
        };
        // A private key is protected by its content, under any name.
        match place.open_text() {
            Err(error) if error.is_protected() => Err(error),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Policy for WorkspacePaths {
    async fn check(&self, call: &Invocation, ctx: &Context) -> Result<Decision, CommandError> {
        for (field, value) in call.arguments().as_object().into_iter().flatten() {
            let name = field.trim_end_matches('s');
            if !name.ends_with("path") && !PATH_FIELDS.contains(&name) {
                continue;
            }
            let values = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            for given in values.iter().filter_map(|value| value.as_str()) {
                if let Err(error) = self.check_path(field, given, ctx) {
                    return Ok(Decision::deny(error.to_string()));
                }
            }
        }
        Ok(Decision::Allow)
    }

    fn name(&self) -> &str {
        PATH_POLICY
    }
}
