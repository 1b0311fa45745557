//! What every program does alike: the one command's result, and the runs around the measurement.

use std::env;

/// The result of the command `lookup`: 2 KB of text, with characters that JSON must escape.
pub fn document(key: &str, page: u32) -> String {
    let line = format!(
        "Page {page} of \"{key}\" holds a line of quite ordinary text, much like any other.\n"
    );
    let mut text = line.repeat(2048 / line.len() + 1);
    text.truncate(2048);
    text
}

/// Does `RUNS` runs in each of `TASKS` tasks. `run` gives how many text deltas it was streamed, or
/// the [`words`] of an answer that came whole.
pub async fn perform<F>(run: impl Fn(String) -> F + Clone + Send + 'static)
where
    F: Future<Output = usize> + Send,
{
    let [tasks, runs, steps, deltas] = ["TASKS", "RUNS", "STEPS", "DELTAS"]
        .map(|name| env::var(name).unwrap().parse::<usize>().unwrap());
    assert_eq!(run("warm-up 2 1".to_owned()).await, 1);
    checkpoint();
    let mut running = tokio::task::JoinSet::new();
    for task in 0..tasks {
        let run = run.clone();
        running.spawn(async move {
            for number in 0..runs {
                assert_eq!(
                    run(format!("run-{task}-{number} {steps} {deltas}")).await,
                    deltas
                );
            }
        });
    }
    running.join_all().await;
    checkpoint();
}

/// Waits until the harness has read this process's clock and memory.
pub fn checkpoint() {
    println!();
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

/// Whether the program is to ask for streamed replies.
pub fn is_streamed() -> bool {
    env::var_os("UNSTREAMED").is_none()
}

pub fn words(answer: &str) -> usize {
    answer.split_whitespace().count()
}

pub fn base_url() -> String {
    env::var("OPENAI_BASE_URL").unwrap()
}
