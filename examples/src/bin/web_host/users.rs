//! Who is asking. A real host puts its own sign-in here.

use std::{fs, path::Path, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
};
use serde::Serialize;
use uuid::Uuid;

use crate::refusal::Refusal;

#[derive(Clone, Serialize)]
pub(crate) struct User {
    pub(crate) name: String,
    is_manager: bool,
}

impl User {
    pub(crate) fn customer(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            is_manager: false,
        }
    }

    pub(crate) fn manager(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            is_manager: true,
        }
    }

    /// The id in the store. It starts with the user's name, so none can name somebody else's chat.
    pub(crate) fn chat_id(&self, own: &str) -> Result<String, Refusal> {
        if !(1..=64).contains(&own.len()) {
            return Err(Refusal(
                StatusCode::BAD_REQUEST,
                "A chat's id has 1 to 64 bytes.",
            ));
        }
        Ok(format!("{}/{own}", self.name))
    }
}

/// Each user with a random key, which the page sends as a bearer token. A browser never adds that
/// by itself, as it would a cookie, so another site cannot act in a user's name.
#[derive(Clone)]
pub(crate) struct Users(Arc<[(Uuid, User)]>);

impl Users {
    pub(crate) fn load(folder: &Path, users: Vec<User>) -> anyhow::Result<Self> {
        let load = |user: User| {
            let file = folder.join(&user.name).with_extension("key");
            if !file.exists() {
                fs::write(&file, Uuid::new_v4().to_string())?;
            }
            Ok((fs::read_to_string(file)?.trim().parse()?, user))
        };
        let users = users.into_iter().map(load);
        users.collect::<anyhow::Result<_>>().map(Self)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Uuid, User)> {
        self.0.iter()
    }
}

impl FromRequestParts<Users> for User {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, users: &Users) -> Result<Self, Refusal> {
        let header = request
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let sent: Option<Uuid> = header.and_then(|text| text.strip_prefix("Bearer ")?.parse().ok());
        match users.iter().find(|(key, _)| Some(*key) == sent) {
            Some((_, user)) => Ok(user.clone()),
            None => Err(Refusal(
                StatusCode::UNAUTHORIZED,
                "Open one of the links that the server printed.",
            )),
        }
    }
}

/// The name of a user who may decide on refunds.
pub(crate) struct Manager(pub(crate) String);

impl FromRequestParts<Users> for Manager {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, users: &Users) -> Result<Self, Refusal> {
        let user = User::from_request_parts(request, users).await?;
        if !user.is_manager {
            return Err(Refusal(StatusCode::FORBIDDEN, "This is for managers."));
        }
        Ok(Self(user.name))
    }
}
