//! Runs a test in a child process, which the kernel ends if it takes too much memory or CPU time.

use std::{env, fs, process::Command};

const IS_CHILD: &str = "FELLOW_TEST_IS_CAPPED";

/// Declares async tests, each with its caps. Those on time only tell linear work from worse.
macro_rules! capped {
    ($($(#[$attribute:meta])* async fn $name:ident($mb:literal MB, $s:literal s) $body:block)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            let path = concat!(module_path!(), "::", stringify!($name));
            crate::capped::run(path.split_once("::").unwrap().1, $mb, $s, async $body);
        }
    )*};
}
pub(crate) use capped;

pub(crate) fn run(test: &str, megabytes: u32, cpu_seconds: u32, body: impl Future<Output = ()>) {
    if env::var_os(IS_CHILD).is_some() {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(body);
        return eprintln!("{test}: {} MB, {:.2} s", peak_kilobytes() >> 10, cpu_time());
    }
    let caps = format!(
        "ulimit -c 0 && ulimit -d {} && ulimit -t {cpu_seconds}",
        megabytes << 10
    );
    let child = Command::new("sh")
        .args(["-c", &format!(r#"{caps} && exec "$@""#), "sh"])
        .arg(env::current_exe().unwrap())
        .args([test, "--exact", "--include-ignored", "--nocapture"])
        .envs([
            (IS_CHILD, "1"),
            ("MALLOC_ARENA_MAX", "1"),
            ("RUST_BACKTRACE", "0"),
        ])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stderr);
    eprint!("{report}");
    let has_run = report.contains(&format!("{test}: "));
    assert!(
        child.status.success() && has_run,
        "{megabytes} MB, {cpu_seconds} s: {}",
        child.status
    );
}

fn peak_kilobytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status
        .split_once("VmHWM:")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// User and system time in seconds, which the kernel gives in hundredths.
fn cpu_time() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let times = stat
        .rsplit_once(')')
        .unwrap()
        .1
        .split_whitespace()
        .skip(11)
        .take(2);
    times
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}
