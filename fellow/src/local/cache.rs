//! Brings a model from its source into the cache, and from there into memory.
//!
//! A model's entry is a folder. It is complete once it holds the quantized weights, which get
//! their name last. Until then, only the holder of its lock writes there.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{
    architecture::Architecture,
    engine::{Description, Engine},
    files::{self, cannot_read, cannot_write},
    hub_home,
    progress::LocalProgress,
    quantize,
    settings::{Settings, Source},
    worker::{self, Interest},
};
use crate::error::{Error, ErrorKind};

/// The number changes whenever the choice of quantization does.
const WEIGHTS: &str = "weights-1.gguf";
/// Holds the commit that the downloads in an entry are from.
const REVISION: &str = "revision";
const LOCK_POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
struct Entry {
    /// Where the model's own files are.
    origin: PathBuf,
    folder: PathBuf,
    weights: PathBuf,
}

pub(super) async fn load(settings: Arc<Settings>) -> Result<Engine, Error> {
    let shared = settings.clone();
    let entry = worker::run(move |_| Entry::locate(&shared)).await?;
    let lock = entry.lock_if_incomplete().await?;
    let mut weights_folder = entry.origin.clone();
    if let (Some(_), Source::Hub(model)) = (&lock, &settings.source) {
        let name = model.clone();
        let folder = entry.folder.clone();
        match worker::run(move |_| take_from_hub_cache(&name, &folder)).await? {
            Some(snapshot) => weights_folder = snapshot,
            None => download(&settings, model, &entry).await?,
        }
    }
    worker::run(move |interest| {
        let model = Description::read(&entry.origin).map_err(|error| match settings.source {
            Source::Hub(_) => error.explained(format_args!(
                "delete {} and try again",
                entry.folder.display()
            )),
            Source::Folder(_) => error,
        })?;
        if let Some(_held) = lock {
            entry.complete(&weights_folder, &model.architecture, &settings, interest)?;
        }
        interest.check()?;
        (settings.observer)(LocalProgress::Loading);
        let engine = Engine::load(model, &entry.weights, settings.limits)?;
        (settings.observer)(LocalProgress::Ready);
        Ok(engine)
    })
    .await
}

/// If Hugging Face's own cache has the whole model, copies its small files to `folder`, and gives
/// the folder of its weights. That cache is only read.
fn take_from_hub_cache(model: &str, folder: &Path) -> Result<Option<PathBuf>, Error> {
    let is_whole = |snapshot: &PathBuf| {
        let has_all =
            |names: BTreeSet<String>| names.iter().all(|name| snapshot.join(name).is_file());
        files::weight_files(snapshot).is_ok_and(has_all) && Description::read(snapshot).is_ok()
    };
    let Some(snapshot) = hub_home::snapshot(model).filter(is_whole) else {
        return Ok(None);
    };
    for name in files::SMALL_FILES {
        let original = snapshot.join(name);
        let copy = folder.join(name);
        let _ = fs::remove_file(&copy);
        if original.is_file() {
            let bytes = fs::read(&original).map_err(cannot_read(&original))?;
            fs::write(&copy, bytes).map_err(cannot_write(&copy))?;
        }
    }
    Ok(Some(snapshot))
}

/// The small files come first, so that a model that cannot run is refused before its weights.
async fn download(settings: &Settings, model: &str, entry: &Entry) -> Result<(), Error> {
    let folder = &entry.folder;
    let repository = settings.hub.open(model).await?;
    let required = async |file| {
        if repository.copy_if_present(file, folder).await? {
            return Ok(());
        }
        Err(Error::setup(format!(
            "the hub has no {file} for {model}; check the name"
        )))
    };
    required(files::CONFIG).await?;
    let revision = repository.revision().to_owned();
    let stamped = entry.clone();
    worker::run(move |_| stamped.keep_only(&revision)).await?;
    let saved = folder.to_owned();
    worker::run(move |_| Architecture::read(&saved)).await?;

    required(files::TOKENIZER).await?;
    required(files::TOKENIZER_CONFIG).await?;
    repository
        .copy_if_present(files::CHAT_TEMPLATE, folder)
        .await?;
    repository
        .copy_if_present(files::WEIGHT_INDEX, folder)
        .await?;
    let saved = folder.to_owned();
    let weights = worker::run(move |_| Description::read(&saved).and(files::weight_files(&saved)));
    for file in weights.await? {
        repository
            .download(&file, folder, &settings.observer)
            .await?;
    }
    Ok(())
}

impl Entry {
    fn locate(settings: &Settings) -> Result<Self, Error> {
        match &settings.source {
            Source::Hub(model) => {
                let folder = settings.cache_dir.join("hub").join(model);
                Ok(Self {
                    origin: folder.clone(),
                    weights: folder.join(WEIGHTS),
                    folder,
                })
            }
            Source::Folder(origin) => {
                Architecture::read(origin)?;
                let place = digest(origin.canonicalize().map_err(cannot_read(origin))?);
                let folder = settings.cache_dir.join("folders").join(place);
                let weights = folder.join(format!("{}-{WEIGHTS}", version_of(origin)?));
                Ok(Self {
                    origin: origin.clone(),
                    folder,
                    weights,
                })
            }
        }
    }

    /// Waits until the entry is complete, or this client is the one to complete it.
    async fn lock_if_incomplete(&self) -> Result<Option<File>, Error> {
        loop {
            let entry = self.clone();
            match worker::run(move |_| entry.try_lock_if_incomplete()).await {
                Err(error) if error.kind() == ErrorKind::Busy => {
                    tokio::time::sleep(LOCK_POLL).await
                }
                outcome => return outcome,
            }
        }
    }

    fn try_lock_if_incomplete(&self) -> Result<Option<File>, Error> {
        if self.weights.exists() {
            return Ok(None);
        }
        fs::create_dir_all(&self.folder).map_err(cannot_write(&self.folder))?;
        let path = self.folder.join("lock");
        let lock = File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(&path);
        let lock = lock.map_err(cannot_write(&path))?;
        match lock.try_lock() {
            Ok(()) if self.weights.exists() => Ok(None),
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(ErrorKind::Busy, "the entry is locked"))
            }
            Err(TryLockError::Error(error)) => Err(cannot_write(&path)(error)),
        }
    }

    fn complete(
        &self,
        weights_folder: &Path,
        architecture: &Architecture,
        settings: &Settings,
        interest: &Interest,
    ) -> Result<(), Error> {
        let converted =
            quantize::convert(weights_folder, architecture, &settings.observer, interest);
        // A download that cannot be converted goes, or it would fail every later attempt.
        if converted
            .as_ref()
            .is_err_and(|error| error.kind() != ErrorKind::Cancelled)
        {
            self.remove_leftovers();
        }
        let part = self.folder.join("weights.part");
        if let Err(error) = converted?
            .save(&part)
            .and_then(|()| fs::rename(&part, &self.weights))
        {
            let _ = fs::remove_file(&part);
            return Err(cannot_write(&part)(error));
        }
        self.remove_leftovers();
        Ok(())
    }

    /// Removes what an earlier attempt downloaded of another revision.
    fn keep_only(&self, revision: &str) -> Result<(), Error> {
        let path = self.folder.join(REVISION);
        if fs::read_to_string(&path).is_ok_and(|earlier| earlier != revision) {
            self.remove_leftovers();
        }
        fs::write(&path, revision).map_err(cannot_write(&path))
    }

    /// Removes downloaded weights and older conversions. What cannot be removed only takes room.
    fn remove_leftovers(&self) {
        let leftover = ["safetensors", "tag", "part", "gguf"];
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let path = file.path();
            let kind = path.extension().unwrap_or_default();
            if path != self.weights && leftover.iter().any(|leftover| kind == *leftover) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// A name that changes when a folder's weights or configuration do.
fn version_of(folder: &Path) -> Result<String, Error> {
    let names = files::weight_files(folder)?
        .into_iter()
        .chain([files::CONFIG.to_owned()]);
    let stamps = names.map(|name| {
        let path = folder.join(name);
        let file = fs::metadata(&path).map_err(cannot_read(&path))?;
        Ok((file.len(), file.modified().ok()))
    });
    Ok(digest(stamps.collect::<Result<Vec<_>, Error>>()?))
}

/// It may differ between versions of Rust, which only costs another conversion.
fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
