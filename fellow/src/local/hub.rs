//! Downloads files from Hugging Face.
//!
//! The `hf-hub` crate (1.0) writes files on the runtime's threads, starts an interrupted HTTP
//! download over, and brings some 90 more crates.

use std::{path::Path, sync::OnceLock, time::Duration};

use reqwest::{Response, StatusCode, Url, header, redirect};
use tokio::{fs, io::AsyncWriteExt};

use super::{
    checksum::Checksum,
    files::{cannot_write, is_plain_name},
    hub_home::{self, variable},
    progress::{LocalProgress, Observer},
    worker,
};
use crate::error::{Error, ErrorKind};

const MAX_REDIRECTS: usize = 10;
const DEFAULT_URL: &str = "https://huggingface.co";
const DEFAULT_IDLE_SECONDS: u64 = 60;
const REPORT_EVERY_BYTES: u64 = 1 << 20;
const MAX_SMALL_FILE_BYTES: usize = 128 << 20;

/// Where to download from.
pub(super) struct Hub {
    url: Url,
    /// A mirror that the host names is sent no token.
    is_trusted: bool,
    idle_timeout: Duration,
}

/// One model on a hub.
pub(super) struct Repository<'a> {
    hub: &'a Hub,
    model: &'a str,
    http: reqwest::Client,
    token: Option<String>,
    /// The commit of the first file, so that the others are of the same one.
    commit: OnceLock<String>,
}

/// The response at the end of the redirects.
struct Fetched {
    response: Response,
    checksum: Option<Checksum>,
}

impl Hub {
    pub(super) fn new(mirror: Option<String>) -> Result<Self, Error> {
        let is_trusted = mirror.is_none();
        let url = mirror.or_else(|| variable("HF_ENDPOINT"));
        let url = Url::parse(url.as_deref().unwrap_or(DEFAULT_URL))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Error::setup("`hub_url` or HF_ENDPOINT is not an http(s) URL"))?;
        let idle = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        let idle_timeout = Duration::from_secs(idle.unwrap_or(DEFAULT_IDLE_SECONDS));
        Ok(Self {
            url,
            is_trusted,
            idle_timeout,
        })
    }

    pub(super) async fn open<'a>(&'a self, model: &'a str) -> Result<Repository<'a>, Error> {
        if hub_home::is_on("HF_HUB_OFFLINE") {
            return Err(Error::setup(format!(
                "{model} is not on this machine, and HF_HUB_OFFLINE forbids downloading it"
            )));
        }
        let builder = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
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
            token: if self.is_trusted {
                worker::run(|_| Ok(hub_home::token())).await?
            } else {
                None
            },
            commit: OnceLock::new(),
        })
    }
}

impl Repository<'_> {
    pub(super) fn revision(&self) -> &str {
        self.commit.get().map_or("main", String::as_str)
    }

    /// Saves a small file in `folder`. If the model has no such file, neither has the folder after.
    pub(super) async fn copy_if_present(&self, file: &str, folder: &Path) -> Result<bool, Error> {
        let path = folder.join(file);
        let Fetched { response, checksum } = self.fetch(file, 0).await?;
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
        self.verify(file, &path, checksum).await?;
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
        let (fetched, mut received) = match self.resume(file, &part, &tag).await? {
            Some(resumed) => resumed,
            None => (self.fetch(file, 0).await?, 0),
        };
        let Fetched {
            mut response,
            checksum,
        } = fetched;
        if received == 0 {
            response = self.accepted(file, response)?;
        }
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
        self.verify(file, &part, checksum).await?;
        fs::rename(&part, &path).await.map_err(cannot_write(&path))
    }

    /// The rest of a partly saved file and where it starts, unless the hub has another version now.
    async fn resume(
        &self,
        file: &str,
        part: &Path,
        tag: &Path,
    ) -> Result<Option<(Fetched, u64)>, Error> {
        let saved = fs::metadata(part).await.map_or(0, |part| part.len());
        let version = fs::read_to_string(tag).await.unwrap_or_default();
        if saved == 0 || version.is_empty() {
            return Ok(None);
        }
        let fetched = self.fetch(file, saved).await?;
        let response = &fetched.response;
        let fits = response.status() == StatusCode::PARTIAL_CONTENT
            && header_text(response, header::ETAG) == Some(&version)
            && header_text(response, header::CONTENT_RANGE)
                .is_some_and(|range| range.starts_with(&format!("bytes {saved}-")));
        Ok(if fits { Some((fetched, saved)) } else { None })
    }

    /// Asks for a file from this offset on. Redirects are followed here, since reqwest would send
    /// the token along on a second one within another host.
    async fn fetch(&self, file: &str, offset: u64) -> Result<Fetched, Error> {
        let mut url = self.hub.url.clone();
        let base = self.hub.url.path().trim_end_matches('/');
        url.set_path(&format!(
            "{base}/{}/resolve/{}/{file}",
            self.model,
            self.revision()
        ));
        let mut checksum = None;
        for _ in 0..=MAX_REDIRECTS {
            let is_hub = url.origin() == self.hub.url.origin();
            let mut request = self.http.get(url.clone());
            if is_hub && let Some(token) = &self.token {
                request = request.bearer_auth(token);
            }
            if offset > 0 {
                request = request.header(header::RANGE, format!("bytes={offset}-"));
            }
            let response = request
                .send()
                .await
                .map_err(|error| self.unreachable(&url, error))?;
            if is_hub {
                self.note_commit(&response);
                checksum = checksum.or_else(|| checksum_in(&response));
            }
            let location =
                header_text(&response, header::LOCATION).and_then(|to| url.join(to).ok());
            match location {
                Some(next) if response.status().is_redirection() => url = next,
                _ => return Ok(Fetched { response, checksum }),
            }
        }
        let message = format!("the hub redirects without end for {file} of {}", self.model);
        Err(Error::new(ErrorKind::Server, message))
    }

    fn note_commit(&self, response: &Response) {
        if let Some(commit) =
            header_text(response, "x-repo-commit").filter(|commit| is_plain_name(commit))
        {
            self.commit.get_or_init(|| commit.to_owned());
        }
    }

    /// Deletes the saved file and fails, if it is not what the hub has.
    async fn verify(
        &self,
        file: &str,
        path: &Path,
        checksum: Option<Checksum>,
    ) -> Result<(), Error> {
        let Some(checksum) = checksum else {
            return Ok(());
        };
        let saved = path.to_owned();
        if worker::run(move |interest| checksum.is_that_of(&saved, interest)).await? {
            return Ok(());
        }
        fs::remove_file(path).await.map_err(cannot_write(path))?;
        let message = format!(
            "the download of {file} of {} does not match the hub's hash; try again",
            self.model
        );
        Err(Error::new(ErrorKind::Network, message))
    }

    fn unreachable(&self, url: &Url, error: reqwest::Error) -> Error {
        let host = url.host_str().unwrap_or_default();
        let message = format!(
            "cannot reach {host} to download {}; only the first use needs the network",
            self.model
        );
        Error::new(ErrorKind::Network, message).with_source(error.without_url())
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

/// The hash in a response of the hub itself. The tag of a redirect is not that of the file.
fn checksum_in(response: &Response) -> Option<Checksum> {
    match header_text(response, "x-linked-etag") {
        Some(tag) => Checksum::in_tag(tag),
        None if response.status().is_success() => {
            Checksum::in_tag(header_text(response, header::ETAG)?)
        }
        None => None,
    }
}

fn header_text(response: &Response, name: impl header::AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}
