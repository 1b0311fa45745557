//! The embedded model, with its first download reported on stderr.

use std::sync::Mutex;

use super::system::terminal;
use crate::{
    error::Error,
    local::{Local, LocalProgress},
    sync::lock,
    yaml::local::LocalSettings,
};

pub(super) fn local_client(settings: LocalSettings) -> Result<Local, Error> {
    let last = Mutex::new(String::new());
    let report = move |step: LocalProgress<'_>| {
        let mut last = lock(&last);
        if let Some(line) = describe(step)
            && line != *last
        {
            terminal::note(&line);
            *last = line;
        }
    };
    settings.builder().on_progress(report).build()
}

/// The words change with each tenth.
fn describe(step: LocalProgress<'_>) -> Option<String> {
    let percent = |done: f64, total: f64| (done / total.max(1.0) * 10.0).floor() * 10.0;
    Some(match step {
        LocalProgress::Downloading {
            file,
            received,
            total: Some(total),
        } => {
            let total = total as f64;
            format!(
                "Downloading {file} ({:.2} GB): {}%",
                total / 1e9,
                percent(received as f64, total)
            )
        }
        LocalProgress::Downloading { file, .. } => format!("Downloading {file}"),
        LocalProgress::Quantizing { done, total } => {
            format!(
                "Quantizing the model: {}%",
                percent(done as f64, total as f64)
            )
        }
        LocalProgress::Loading => "Loading the model".to_owned(),
        LocalProgress::Ready => return None,
    })
}
