//! The tokens of the MCP servers that the user has signed in to. They are in the user's data folder,
//! one private file for each URL, so that they serve every project and are a part of none.

use std::{fs, io, path::PathBuf};

use async_trait::async_trait;

use super::system::files::{self, cannot};
use crate::{Error, mcp::TokenStore};

pub(super) struct TokenFiles;

/// `None` if the user has no home.
pub(super) fn folder() -> Option<PathBuf> {
    Some(files::data_folder()?.join("tokens"))
}

fn file(server: &str, extension: &str) -> Result<PathBuf, Error> {
    let homeless = || Error::setup("there is no folder to keep tokens in: set FELLOW_DATA_DIR");
    let name = &files::digest([server])[..32];
    Ok(folder()
        .ok_or_else(homeless)?
        .join(name)
        .with_extension(extension))
}

#[async_trait]
impl TokenStore for TokenFiles {
    async fn load(&self, server: &str) -> Result<Option<String>, Error> {
        let Ok(path) = file(server, "json") else {
            return Ok(None);
        };
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(cannot("read", &path)),
        }
    }

    async fn save(&self, server: &str, record: &str) -> Result<(), Error> {
        files::write_private(&file(server, "json")?, record)
    }

    async fn delete(&self, server: &str) -> Result<(), Error> {
        let path = file(server, "json")?;
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(cannot("remove", &path)),
        }
    }

    async fn lock(&self, server: &str) -> Result<Box<dyn Send>, Error> {
        let path = file(server, "lock")?;
        path.parent().map(files::make_private_folder).transpose()?;
        let locking = tokio::task::spawn_blocking(move || files::lock(&path));
        let locked = locking
            .await
            .map_err(|cause| Error::setup("cannot lock the tokens").with_source(cause))?;
        Ok(Box::new(locked?))
    }
}
