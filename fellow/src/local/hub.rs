//! Downloads files from Hugging Face.
//!
//! The `hf-hub` crate (1.0) writes files on the runtime's threads, starts an interrupted HTTP
//! download over, and brings some 90 more crates.

use std::{env, path::Path, time::Duration};

use reqwest::{RequestBuilder, Response, StatusCode, Url, header};
use tokio::{fs, io::AsyncWriteExt};

use super::{
    files::cannot_write,
    progress::{LocalProgress, Observer},
    worker,
};
use crate::error::{Error, ErrorKind};

const DEFAULT_URL: &str = "https://huggingface.co";
const DEFAULT_IDLE_SECONDS: u64 = 60;
const REPORT_EVERY_BYTES: u64 = 1 << 20;
const MAX_SMALL_FILE_BYTES: usize = 128 << 20;

/// Where to download from.
pub(super) struct Hub {
    url: Url,
    token: Option<String>,
    idle_timeout: Duration,
}

/// One model on a hub.
pub(super) struct Repository<'a> {
    hub: &'a Hub,
    model: &'a str,
    http: reqwest::Client,
}

impl Hub {
    pub(super) fn new(mirror: Option<String>) -> Result<Self, Error> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let token = variable("HF_TOKEN").filter(|_| mirror.is_none());
        let url = mirror.or_else(|| variable("HF_ENDPOINT"));
        let url = Url::parse(url.as_deref().unwrap_or(DEFAULT_URL))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Error::setup("`hub_url` or HF_ENDPOINT is not an http(s) URL"))?;
        let idle = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        let idle_timeout = Duration::from_secs(idle.unwrap_or(DEFAULT_IDLE_SECONDS));
        Ok(Self {
            url,
            token,
            idle_timeout,
        })
    }

    pub(super) async fn open<'a>(&'a self, model: &'a str) -> Result<Repository<'a>, Error> {
        let builder = reqwest::Client::builder()
            .user_agent(concat!("fellow/", env!("CARGO_PKG_VERSION")))
            .read_timeout(self.idle_timeout);
        // Building reads the system's certificates from disk.
        let http = worker::run(move |_| {
            builder
                .build()
                .map_err(|error| Error::setup("cannot set up HTTPS").with_source(error))
        });
        Ok(Repository {
            hub: self,
            model,
            http: http.await?,
        })
    }
}

impl Repository<'_> {
    /// Saves a small file in `folder`. If the model has no such file, neither has the folder after.
    pub(super) async fn copy_if_present(&self, file: &str, folder: &Path) -> Result<bool, Error> {
        let path = folder.join(file);
        let response = self.send(self.get(file)).await?;
        if response.status() == StatusCode::NOT_FOUND {
            let _ = fs::remove_file(&path).await;
            return Ok(false);
        }
        let mut response = self.accepted(file, response)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|e| self.interrupted(file, e))?
        {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_SMALL_FILE_BYTES {
                return Err(Error::setup(format!(
                    "{file} of {} is too large",
                    self.model
                )));
            }
        }
        fs::write(&path, bytes).await.map_err(cannot_write(&path))?;
        Ok(true)
    }

    /// Saves a large file in `folder`, going on from where an earlier attempt stopped. The file
    /// has its own name only once it is whole.
    pub(super) async fn download(
        &self,
        file: &str,
        folder: &Path,
        observer: &Observer,
    ) -> Result<(), Error> {
        let path = folder.join(file);
        if fs::try_exists(&path).await.unwrap_or(false) {
            return Ok(());
        }
        let part = folder.join(format!("{file}.part"));
        let tag = folder.join(format!("{file}.tag"));
        let (mut response, mut received) = match self.resume(file, &part, &tag).await? {
            Some(resumed) => resumed,
            None => (self.accepted(file, self.send(self.get(file)).await?)?, 0),
        };
        let mut options = fs::File::options();
        options
            .create(true)
            .write(true)
            .append(received > 0)
            .truncate(received == 0);
        let mut output = options.open(&part).await.map_err(cannot_write(&part))?;
        let version = header_text(&response, header::ETAG).unwrap_or_default();
        fs::write(&tag, version).await.map_err(cannot_write(&tag))?;

        let total = response
            .content_length()
            .map(|rest| rest.saturating_add(received));
        let report = |received| {
            observer(LocalProgress::Downloading {
                file,
                received,
                total,
            })
        };
        report(received);
        let mut reported = received;
        let ending = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    output
                        .write_all(&chunk)
                        .await
                        .map_err(cannot_write(&part))?;
                    received += chunk.len() as u64;
                }
                ending => break ending,
            }
            if received - reported >= REPORT_EVERY_BYTES {
                report(received);
                reported = received;
            }
        };
        output.flush().await.map_err(cannot_write(&part))?;
        drop(output);
        ending.map_err(|error| self.interrupted(file, error))?;
        report(received);
        fs::rename(&part, &path).await.map_err(cannot_write(&path))
    }

    /// The rest of a partly saved file and where it starts, unless the hub has another version now.
    async fn resume(
        &self,
        file: &str,
        part: &Path,
        tag: &Path,
    ) -> Result<Option<(Response, u64)>, Error> {
        let saved = fs::metadata(part).await.map_or(0, |part| part.len());
        let version = fs::read_to_string(tag).await.unwrap_or_default();
        if saved == 0 || version.is_empty() {
            return Ok(None);
        }
        let request = self
            .get(file)
            .header(header::RANGE, format!("bytes={saved}-"));
        let response = self.send(request).await?;
        let fits = response.status() == StatusCode::PARTIAL_CONTENT
            && header_text(&response, header::ETAG) == Some(&version)
            && header_text(&response, header::CONTENT_RANGE)
                .is_some_and(|range| range.starts_with(&format!("bytes {saved}-")));
        Ok(fits.then_some((response, saved)))
    }

    fn get(&self, file: &str) -> RequestBuilder {
        let base = self.hub.url.as_str().trim_end_matches('/');
        let request = self
            .http
            .get(format!("{base}/{}/resolve/main/{file}", self.model));
        match &self.hub.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        request.send().await.map_err(|error| {
            let model = self.model;
            let host = self.hub.url.host_str().unwrap_or_default();
            let message = format!(
                "cannot reach {host} to download {model}; only the first use needs the network"
            );
            Error::new(ErrorKind::Network, message).with_source(error.without_url())
        })
    }

    fn accepted(&self, file: &str, response: Response) -> Result<Response, Error> {
        let status = response.status().as_u16();
        let (kind, advice) = match status {
            200 => return Ok(response),
            401 | 403 => (
                ErrorKind::Setup,
                "check its name; a gated model needs HF_TOKEN",
            ),
            404 => (ErrorKind::Setup, "the hub has no such file"),
            429 => (ErrorKind::RateLimit, "try again later"),
            _ => (ErrorKind::Server, "try again later"),
        };
        let message = format!("cannot download {file} of {}: {advice}", self.model);
        Err(Error::new(kind, message).with_status(status))
    }

    fn interrupted(&self, file: &str, error: reqwest::Error) -> Error {
        let message = format!(
            "the download of {file} of {} was interrupted; try again",
            self.model
        );
        Error::new(ErrorKind::Network, message).with_source(error.without_url())
    }
}

fn header_text(response: &Response, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}
