//! Journals in format 2 and their labels, as the release that had it wrote them. They are never
//! changed.

mod cases;

use std::{fs, path::Path, time::SystemTime};

use fellow::FileStore;
use serde_json::Value;
use tempfile::TempDir;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agent/format-2");

/// A copy of the files with these extensions.
fn copy_of(extensions: &[&str]) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(FOLDER).unwrap() {
        let path = file.unwrap().path();
        let extension = path.extension().unwrap().to_str().unwrap();
        if !extensions.contains(&extension) {
            continue;
        }
        let target = copy.path().join(path.file_name().unwrap());
        fs::copy(&path, &target).unwrap();
        if extension == "jsonl" {
            let journal = fs::File::options().append(true).open(target).unwrap();
            journal.set_modified(time_in_label(&path)).unwrap();
        }
    }
    copy
}

/// A label counts only for a journal with this time of change, which git does not keep.
fn time_in_label(journal: &Path) -> SystemTime {
    let label = fs::read(journal.with_extension("label")).unwrap();
    let mut label: Value = serde_json::from_slice(&label).unwrap();
    serde_json::from_value(label["journal"]["modified"].take()).unwrap()
}

#[tokio::test]
async fn each_has_the_status_that_its_entries_imply_with_or_without_its_label() {
    for extensions in [&["jsonl", "label"][..], &["jsonl"]] {
        let folder = copy_of(extensions);
        cases::each_has_its_status(&FileStore::new(&folder)).await;
    }
}

#[tokio::test]
async fn each_goes_on_and_pays_nothing_twice() {
    let folder = copy_of(&["jsonl", "label"]);
    cases::each_goes_on(&FileStore::new(&folder)).await;
}
