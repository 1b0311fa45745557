//! A project folder to run the binary in, with a home of its own.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    time::Duration,
};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    time::{Instant, sleep},
};

use crate::server::{Ending, Script, Server};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_fellow");
const KEPT_VARIABLES: [&str; 4] = ["PATH", "HOME", "SYSTEMROOT", "PYENV_ROOT"];

pub(crate) struct Project {
    pub(crate) root: PathBuf,
    pub(crate) home: TempDir,
    pub(crate) binary: PathBuf,
    pub(crate) variables: Vec<(String, String)>,
}

pub(crate) struct Ran {
    code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    /// One in which an attempt to start cargo fails.
    pub(crate) fn new() -> Self {
        let home = TempDir::new().unwrap();
        let root = home.path().join("project");
        fs::create_dir(&root).unwrap();
        let kept = KEPT_VARIABLES
            .iter()
            .filter_map(|&name| Some((name.to_owned(), env::var(name).ok()?)));
        let mut project = Self {
            root,
            home,
            binary: BINARY.into(),
            variables: kept.collect(),
        };
        for (name, folder) in [
            ("FELLOW_CONFIG_DIR", "config"),
            ("FELLOW_DATA_DIR", "data"),
            ("FELLOW_CACHE_DIR", "cache"),
            ("CARGO", "no-cargo"),
        ] {
            project.set(name, project.home.path().join(folder).display());
        }
        project
    }

    pub(crate) fn set(&mut self, variable: &str, value: impl ToString) {
        self.variables
            .push((variable.to_owned(), value.to_string()));
    }

    /// Starts the model that later runs use.
    pub(crate) async fn model(&mut self, replies: impl IntoIterator<Item = Script>) -> Server {
        let server = Server::start(Vec::from_iter(replies)).await;
        self.set("OPENAI_BASE_URL", format!("{}/v1", server.url));
        server
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Takes away the config that `with` has left.
    pub(crate) fn without_config(&self) -> &Self {
        fs::remove_file(self.root.join("fellow.yml")).unwrap();
        self
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub(crate) fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.root)
            .env_clear()
            .envs(self.variables.iter().cloned());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub(crate) fn start(&self, args: &[&str]) -> Child {
        self.program(&self.binary).args(args).spawn().unwrap()
    }

    pub(crate) async fn fellow(&self, args: &[&str]) -> Ran {
        finish(self.start(args)).await
    }

    /// Runs it in a subfolder.
    pub(crate) async fn within(&self, folder: &str, args: &[&str]) -> Ran {
        let mut command = self.program(&self.binary);
        command.current_dir(self.root.join(folder)).args(args);
        finish(command.spawn().unwrap()).await
    }

    /// Runs a script, in which `$0` is the binary.
    #[cfg(unix)]
    pub(crate) async fn shell(&self, script: &str) -> Ran {
        let mut command = self.program("sh");
        command.args(["-ec", script]).arg(&self.binary);
        finish(command.spawn().unwrap()).await
    }

    pub(crate) async fn piping(&self, input: &str, args: &[&str]) -> Ran {
        let mut child = self.start(args);
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .await
            .unwrap();
        finish(child).await
    }

    /// All files of the project and of its home.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let walk = ignore::WalkBuilder::new(self.home.path())
            .standard_filters(false)
            .build();
        walk.map(|entry| entry.unwrap().into_path())
            .filter(|path| path.is_file())
            .collect()
    }

    #[track_caller]
    pub(crate) fn assert_nowhere(&self, secret: &str) {
        for file in self.files() {
            assert!(
                !fs::read_to_string(&file).unwrap().contains(secret),
                "{file:?} has it"
            );
        }
    }

    /// Runs it with this config, as `fellow.yml`.
    pub(crate) async fn with(&self, config: &str, args: &[&str]) -> Ran {
        self.write("fellow.yml", config);
        self.fellow(&[&["--config", "fellow.yml"], args].concat())
            .await
    }
}

pub(crate) async fn finish(child: Child) -> Ran {
    let Output {
        status,
        stdout,
        stderr,
    } = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: status.code(),
        stdout: text(stdout),
        stderr: text(stderr),
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn warns(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "no {text:?} in:\n{}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn fails(self, text: &str) -> Self {
        self.exits(1).warns(text)
    }

    pub(crate) fn json_lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// A reply that never comes.
pub(crate) fn silence() -> Script {
    Script::ok("")
        .header("content-type", "text/event-stream")
        .ending(Ending::KeepAliveForever)
}

pub(crate) async fn until(holds: impl Fn() -> bool, failure: impl Fn() -> String) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "{}", failure());
        sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) async fn until_asked(model: &Server, times: usize) {
    let failure = || format!("the model was not asked {times} times");
    until(|| model.received().len() >= times, failure).await;
}

#[cfg(unix)]
pub(crate) async fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id().unwrap());
    let sent = Command::new("sh").args(["-c", &kill]).status().await;
    assert!(sent.unwrap().success());
}

#[cfg(unix)]
pub(crate) async fn interrupt(child: Child) -> Ran {
    signal(&child, "INT").await;
    finish(child).await
}

/// The text of each user message in a request.
pub(crate) fn prompts(request: &Value) -> Vec<&str> {
    let messages = request["messages"].as_array().unwrap().iter();
    let from_user = messages.filter(|message| message["role"] == "user");
    from_user
        .map(|message| message["content"].as_str().unwrap())
        .collect()
}

/// The system message of a request.
pub(crate) fn instructions(request: &Value) -> &str {
    request["messages"][0]["content"].as_str().unwrap()
}

/// The names of the commands that a request offers.
pub(crate) fn offered(request: &Value) -> Vec<&str> {
    let tools = request["tools"].as_array().into_iter().flatten();
    let mut names: Vec<_> = tools
        .map(|tool| tool["function"]["name"].as_str().unwrap())
        .collect();
    names.sort();
    names
}
