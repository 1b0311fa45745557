//! Two replicas of an example behind a proxy, and the browser that uses them.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, atomic::Ordering},
};

use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use super::{model::Model, proxy::Proxy};

pub(crate) struct Fleet {
    program: &'static str,
    /// How many lines with its address the program prints when it starts.
    links: usize,
    model: Arc<Model>,
    model_url: String,
    processes: Vec<Child>,
    pub(crate) folder: TempDir,
    pub(crate) proxy: Arc<Proxy>,
    /// What follows the address in each of those lines.
    pub(crate) paths: Vec<String>,
}

impl Fleet {
    pub(crate) async fn start(program: &'static str, links: usize, page: Option<PathBuf>) -> Self {
        let (model, model_url) = Model::start().await;
        let mut fleet = Self {
            program,
            links,
            model,
            model_url,
            processes: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
            proxy: Proxy::start(page).await,
            paths: Vec::new(),
        };
        fleet.restart().await;
        fleet
    }

    /// Kills both replicas, and starts two others.
    pub(crate) async fn restart(&mut self) {
        self.processes
            .iter_mut()
            .for_each(|process| process.start_kill().unwrap());
        for mut process in self.processes.drain(..) {
            process.wait().await.unwrap();
        }
        let replicas = vec![self.start_replica().await, self.start_replica().await];
        *self.proxy.replicas.lock().unwrap() = replicas;
    }

    async fn start_replica(&mut self) -> String {
        let mut command = Command::new(self.program);
        command.env_clear().env("OPENAI_BASE_URL", &self.model_url);
        command.arg("0").arg(self.folder.path());
        let mut process = command
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        self.processes.push(process);

        let mut url = String::new();
        self.paths.clear();
        for _ in 0..self.links {
            let line = lines.next_line().await.unwrap().unwrap();
            let (_, link) = line.split_once("http://").unwrap();
            let (address, path) = link.split_once('/').unwrap_or((link, ""));
            url = format!("http://{address}");
            self.paths.push(path.to_owned());
        }
        url
    }

    /// Runs a script of `stage.py`'s kind, and grants its wishes.
    pub(crate) async fn browse(&mut self, script: &str) {
        let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/examples");
        let python = std::env::var("FELLOW_WEB_PYTHON");
        let mut command =
            Command::new(python.expect("FELLOW_WEB_PYTHON names a Python with Playwright"));
        command
            .env("PYTHONPATH", tests.join("web_host"))
            .arg("-B")
            .arg(tests.join(script));
        command
            .arg(&self.proxy.url)
            .arg(self.folder.path())
            .args(&self.paths);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut browser = command.kill_on_drop(true).spawn().unwrap();

        let mut wishes = BufReader::new(browser.stdout.take().unwrap()).lines();
        let mut granted = browser.stdin.take().unwrap();
        while let Some(wish) = wishes.next_line().await.unwrap() {
            let mut answer = String::new();
            match wish.as_str() {
                "restart" => self.restart().await,
                "go on" => self.model.go_on(),
                "lose a response" => self.proxy.loses_a_response.store(true, Ordering::SeqCst),
                "model" => answer = self.model.report().to_string(),
                other => panic!("the browser wishes for {other}"),
            }
            granted
                .write_all(format!("{answer}\n").as_bytes())
                .await
                .unwrap();
        }
        assert!(browser.wait().await.unwrap().success());
    }
}
