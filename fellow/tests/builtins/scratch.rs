//! A scratch workspace, with a folder around it that stands for the rest of the machine.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use fellow::{Context, ContextBuilder, Registry, builtins::Workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Scratch {
    pub(crate) outside: TempDir,
    pub(crate) root: PathBuf,
    pub(crate) registry: Registry,
    pub(crate) context: ContextBuilder,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self::within(TempDir::new().unwrap())
    }

    pub(crate) fn within(outside: TempDir) -> Self {
        let root = outside.path().join("work space");
        fs::create_dir(&root).unwrap();
        let registry = fellow::builtins::all(&root).unwrap();
        Self {
            outside,
            root,
            registry,
            context: Context::builder().approver(|_| async { true }),
        }
    }

    pub(crate) fn configured(mut self, change: impl FnOnce(Workspace) -> Workspace) -> Self {
        self.registry = change(Workspace::new(&self.root)).commands().unwrap();
        self
    }

    pub(crate) fn max_output(mut self, bytes: usize) -> Self {
        self.context = self.context.max_output(bytes);
        self
    }

    pub(crate) fn with(self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> Vec<u8> {
        fs::read(self.root.join(path)).unwrap()
    }

    pub(crate) async fn call(&self, name: &str, arguments: Value) -> String {
        self.registry
            .call(name, arguments, &self.context.clone().build())
            .await
            .text()
            .to_owned()
    }

    pub(crate) async fn on(&self, name: &str, filepath: &str) -> String {
        self.call(name, json!({ "filepath": filepath })).await
    }

    pub(crate) async fn edit(&self, filepath: &str, text: &str) -> String {
        self.call(
            "edit_file",
            json!({ "filepath": filepath, "new_text": text }),
        )
        .await
    }

    pub(crate) async fn replace(&self, filepath: &str, old: &str, new: &str) -> String {
        let arguments = json!({ "filepath": filepath, "old_text": old, "new_text": new });
        self.call("replace_in_file", arguments).await
    }

    pub(crate) async fn list(&self, directory: &str) -> String {
        self.call(
            "list_files",
            json!({ "directory": directory, "max_depth": 9 }),
        )
        .await
    }

    pub(crate) async fn search(&self, directory: &str, text: &str) -> String {
        self.call(
            "search_files",
            json!({ "directory": directory, "search": text }),
        )
        .await
    }
}

/// A listing or a search, without its notes on what it left out.
pub(crate) fn found(result: String) -> String {
    let notes = result.find("[INFO] Left out, as ");
    result[..notes.unwrap_or(result.len())].to_owned()
}

#[track_caller]
pub(crate) fn assert_error(result: &str, part: &str) {
    assert!(
        result.starts_with("[ERROR]") && result.contains(part),
        "no {part:?} in: {result}"
    );
}

#[track_caller]
pub(crate) fn assert_ok(result: &str, part: &str) {
    assert!(
        result.starts_with("[OK]") && result.contains(part),
        "no {part:?} in: {result}"
    );
}

/// The ways in which people's editors save a text.
pub(crate) const FORMS: [fn(&str) -> Vec<u8>; 6] = [
    |text| text.replace('\n', "\r").into(),
    |text| text.into(),
    |text| text.replace('\n', "\r\n").into(),
    |text| format!("\u{feff}{text}").into(),
    |text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
    |text| utf16(text, u16::to_be_bytes),
];

pub(crate) fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

/// For a test that needs a process to itself. It is `true` in that process. In the first one, it
/// runs the test again through what `start` makes of the test program, and is `false`.
pub(crate) fn is_own_process(start: impl FnOnce(PathBuf) -> Command) -> bool {
    const MARK: &str = "FELLOW_TEST_OWN_PROCESS";
    if env::var_os(MARK).is_some() {
        return true;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = start(env::current_exe().unwrap());
    let ran = command
        .args([&test, "--exact", "--include-ignored"])
        .env(MARK, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&ran.stdout);
    assert!(
        report.contains("1 passed"),
        "{report}{}",
        String::from_utf8_lossy(&ran.stderr)
    );
    false
}

#[cfg(target_os = "linux")]
pub(crate) fn peak_memory_mib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}
