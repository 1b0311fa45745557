//! The embedded model, with its progress drawn on stderr.

use std::{
    io::{IsTerminal, stderr},
    sync::{Mutex, PoisonError},
};

use fellow::{Error, Local, LocalProgress};

const BAR_WIDTH: u64 = 30;

/// The default embedded model. Its first use downloads it.
pub fn client() -> Result<Local, Error> {
    let meter = Mutex::new(Meter::default());
    Local::builder()
        .on_progress(move |step| {
            meter
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .show(step)
        })
        .build()
}

#[derive(Default)]
struct Meter {
    title: String,
    percent: Option<u64>,
}

impl Meter {
    fn show(&mut self, step: LocalProgress<'_>) {
        match step {
            LocalProgress::Downloading {
                file,
                received,
                total: Some(total),
                ..
            } => {
                let gigabytes = total as f64 / 1e9;
                self.begin(format!(
                    "Downloading {file}: {gigabytes:.2} GB, on the first run only"
                ));
                self.draw(received, total);
            }
            LocalProgress::Downloading { file, .. } => self.begin(format!("Downloading {file}")),
            LocalProgress::Quantizing { done, total, .. } => {
                self.begin("Quantizing the model, on the first run only".to_owned());
                self.draw(done as u64, total as u64);
            }
            LocalProgress::Loading => self.begin("Loading the model".to_owned()),
            _ => {}
        }
    }

    fn begin(&mut self, title: String) {
        if title != self.title {
            eprintln!("{title}");
            *self = Self {
                title,
                percent: None,
            };
        }
    }

    /// A terminal gets one bar that is redrawn; a log gets a line for each tenth.
    fn draw(&mut self, done: u64, total: u64) {
        let live = stderr().is_terminal();
        let step = if live { 1 } else { 10 };
        let percent = (done * 100 / total.max(1)).min(100) / step * step;
        if self.percent.replace(percent) != Some(percent) {
            let bar = "#".repeat((percent * BAR_WIDTH / 100) as usize);
            let end = if live && percent < 100 { '\r' } else { '\n' };
            eprint!(
                "[{bar:width$}] {percent:3}%{end}",
                width = BAR_WIDTH as usize
            );
        }
    }
}
