//! The binary on a real pseudo-terminal, which is its controlling one.

use std::{
    fs::File,
    io::{self, Read, Write},
    sync::{Arc, Mutex},
    thread,
};

use nix::{
    libc,
    pty::{Winsize, openpty},
};
use tokio::process::Child;

use crate::project::{Project, until};

pub(crate) const CTRL_C: &str = "\u{3}";
pub(crate) const CTRL_D: &str = "\u{4}";
pub(crate) const UP: &str = "\u{1b}[A";
pub(crate) const LEFT: &str = "\u{1b}[D";

pub(crate) struct Pty {
    pub(crate) child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen earlier expectations have used up.
    seen: usize,
}

impl Pty {
    pub(crate) fn start(project: &Project, args: &[&str]) -> Self {
        let size = Winsize {
            ws_row: 40,
            ws_col: 200,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = openpty(&size, None).unwrap();
        // Unlike the originals, the copies are closed in the programs that other tests start.
        let end = || pty.slave.try_clone().unwrap();
        let mut command = project.program(&project.binary);
        command
            .args(args)
            .env("TERM", "xterm")
            .stdin(end())
            .stdout(end())
            .stderr(end());
        #[allow(unsafe_code)]
        // SAFETY: both calls are safe between fork and exec.
        unsafe {
            command.pre_exec(
                || match (libc::setsid(), libc::ioctl(0, libc::TIOCSCTTY as _, 0)) {
                    (0.., 0) => Ok(()),
                    _ => Err(io::Error::last_os_error()),
                },
            );
        }
        let keyboard = File::from(pty.master.try_clone().unwrap());
        let mut output = keyboard.try_clone().unwrap();
        let screen = Arc::new(Mutex::new(Vec::new()));
        let shown = screen.clone();
        let child = command.spawn().unwrap();
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self {
            child,
            keyboard,
            screen,
            seen: 0,
        }
    }

    pub(crate) fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).replace('\r', "")
    }

    /// Waits for this text to appear after the one that was waited for last.
    pub(crate) async fn shows(&mut self, text: &str) -> &mut Self {
        let find = || self.screen().get(self.seen..)?.find(text);
        until(
            || find().is_some(),
            || format!("no {text:?} in:\n{}", self.screen()),
        )
        .await;
        self.seen += find().unwrap() + text.len();
        self
    }

    pub(crate) fn types(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub(crate) async fn answers(&mut self, answer: &str) -> &mut Self {
        self.shows("why not]").await.types(&format!("{answer}\n"))
    }

    pub(crate) async fn exits(&mut self, code: i32) -> &mut Self {
        let waiting = tokio::time::timeout(std::time::Duration::from_secs(120), self.child.wait());
        let status = waiting.await.ok().and_then(|status| status.unwrap().code());
        assert_eq!(status, Some(code), "{}", self.screen());
        self
    }
}
