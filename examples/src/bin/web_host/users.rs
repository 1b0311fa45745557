//! Who is asking. A real host puts its own sign-in here.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
};
use uuid::Uuid;

use crate::App;

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) name: &'static str,
    /// All that is kept for this user lies here, and nothing of anyone else's.
    pub(crate) folder: PathBuf,
}

/// Each user with a random key, which the page sends as a bearer token. A browser never adds that
/// by itself, as it would a cookie, so another site cannot act in a user's name.
pub(crate) struct Users(Vec<(Uuid, User)>);

impl Users {
    pub(crate) fn load(root: &Path, names: [&'static str; 2]) -> anyhow::Result<Self> {
        let load = |name| {
            let user = User {
                name,
                folder: root.join(name),
            };
            create_private_folder(&user.folder)?;
            let file = user.folder.join("key");
            if !file.exists() {
                fs::write(&file, Uuid::new_v4().to_string())?;
            }
            Ok((fs::read_to_string(file)?.trim().parse()?, user))
        };
        names
            .into_iter()
            .map(load)
            .collect::<anyhow::Result<_>>()
            .map(Self)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Uuid, User)> {
        self.0.iter()
    }
}

fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

impl FromRequestParts<App> for User {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Self::Rejection> {
        let header = request
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let sent: Option<Uuid> = header.and_then(|text| text.strip_prefix("Bearer ")?.parse().ok());
        let found = app.users.iter().find(|(key, _)| Some(*key) == sent);
        let unknown = (
            StatusCode::UNAUTHORIZED,
            "Open one of the links that the server printed.",
        );
        found.map(|(_, user)| user.clone()).ok_or(unknown)
    }
}
