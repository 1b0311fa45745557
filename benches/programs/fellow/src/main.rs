//! The work, done with Fellow's defaults.

mod task;
#[path = "../../work.rs"]
mod work;

use fellow::{Agent, OpenAi, Run, commands};

async fn count_words(run: Run) -> usize {
    work::words(run.await.unwrap().finished().unwrap())
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let client = OpenAi::builder("bench")
        .base_url(work::base_url())
        .stream(work::is_streamed())
        .build()
        .unwrap();
    let agent = Agent::builder(client)
        .commands(commands![task::lookup])
        .max_steps(10_000)
        .build()
        .unwrap();
    if work::is_streamed() {
        work::perform(move |prompt| task::count_deltas(agent.run(prompt))).await;
    } else {
        work::perform(move |prompt| count_words(agent.run(prompt))).await;
    }
}
