//! Times `search_files` against ripgrep on one tree, in turns, and fails if it is too slow or finds
//! other lines.
//!
//! Usage: `bench-search [FOLDER]`. The default is cargo's registry sources.

use std::{
    collections::BTreeSet,
    env,
    error::Error,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use fellow::{Context, serde_json::json};

const SEARCHES: [&str; 4] = ["no such text anywhere", "deadlock", "straße", "unsafe impl"];
const ROUNDS: usize = 11;
const MAX_RATIO: f64 = 1.5;

type Outcome<T> = Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let tree = tree().ok_or("name a folder to search")?;
    let commands = fellow::builtins::read_only(&tree)?;
    // Without a limit on the output, the search cannot stop early.
    let context = Context::builder().max_output(usize::MAX).build();

    println!(
        "| Search | Lines | `search_files` | ripgrep | Ratio |\n| --- | --- | --- | --- | --- |"
    );
    let mut worst = 0.0_f64;
    for search in SEARCHES {
        let arguments = json!({ "directory": ".", "search": search });
        let ours = async || commands.call("search_files", &arguments, &context).await;
        // This also brings the tree into the page cache.
        let result = ours().await;
        let output = ripgrep(&tree, search)?;
        let found = places(result.text());
        let expected = places(&output);
        if let Some(place) = found.symmetric_difference(&expected).next() {
            return Err(format!("only one of the two finds {search:?} at {place:?}").into());
        }
        let mut our_times = Vec::new();
        let mut their_times = Vec::new();
        for _ in 0..ROUNDS {
            let start = Instant::now();
            ours().await;
            our_times.push(start.elapsed().as_secs_f64() * 1e3);
            let start = Instant::now();
            ripgrep(&tree, search)?;
            their_times.push(start.elapsed().as_secs_f64() * 1e3);
        }
        let ours = median(our_times);
        let theirs = median(their_times);
        let lines = found.len();
        let ratio = ours / theirs;
        println!("| `{search}` | {lines} | {ours:.0} ms | {theirs:.0} ms | {ratio:.2} |");
        worst = worst.max(ratio);
    }
    if worst > MAX_RATIO {
        return Err(format!("a ratio is above {MAX_RATIO}").into());
    }
    Ok(())
}

fn tree() -> Option<PathBuf> {
    let cargo = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo = cargo.or_else(|| Some(env::home_dir()?.join(".cargo")));
    env::args_os()
        .nth(1)
        .map(PathBuf::from)
        .or_else(|| Some(cargo?.join("registry/src")))
}

/// The same files and the same lines, but on all cores and unsorted, as ripgrep is fastest.
fn ripgrep(tree: &Path, search: &str) -> Outcome<String> {
    let ran = Command::new("rg")
        .args([
            "--no-config",
            "--fixed-strings",
            "--ignore-case",
            "--line-number",
            "--hidden",
        ])
        .args([
            "--no-require-git",
            "--no-ignore-dot",
            "--no-ignore-global",
            "--no-ignore-parent",
        ])
        .args([
            "--glob=!{.git,.fellow,.venv,.env,.env.*}",
            "--glob=!*.{pem,key}",
            "--",
            search,
            ".",
        ])
        .current_dir(tree)
        .output()
        .map_err(|error| format!("cannot run rg: {error}"))?;
    match ran.status.code() {
        Some(0 | 1) => Ok(String::from_utf8_lossy(&ran.stdout).into_owned()),
        _ => Err(String::from_utf8_lossy(&ran.stderr).into()),
    }
}

/// The path and the line number of each match.
fn places(output: &str) -> BTreeSet<(&str, u64)> {
    let places = output.lines().filter_map(|line| {
        let mut parts = line.trim_start_matches("./").split(':');
        Some((parts.next()?, parts.next()?.parse().ok()?))
    });
    places.collect()
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
