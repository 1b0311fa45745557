//! The work, done with Fellow's defaults.

mod task;
#[path = "../../work.rs"]
mod work;

use fellow::{Agent, OpenAi, commands};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let client = OpenAi::builder("bench")
        .base_url(work::base_url())
        .build()
        .unwrap();
    let agent = Agent::builder(client)
        .commands(commands![task::lookup])
        .max_steps(10_000)
        .build()
        .unwrap();
    work::perform(move |prompt| task::count_deltas(agent.run(prompt))).await;
}
