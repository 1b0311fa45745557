//! The worker's process. For each time that it is sent, it prints how much later it got there.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use fellow::{
    Agent, Call, Client, Context, Error, Message, Reply, Request, Role, Worker, command, commands,
};
use serde_json::json;

use crate::place::connect;

/// Makes this program a worker on the store that it names.
pub const PLACE: &str = "FELLOW_BENCH_WORKER";

/// How long the model takes for each reply of a run that is to be steered.
const REPLY_TIME: Duration = Duration::from_millis(10);

pub async fn serve(place: &str) -> Result<()> {
    let agent = agent()?;
    Worker::new(connect(place).await?, move |chat| agent.resume(chat)).spawn();
    println!("ready");
    std::future::pending().await
}

pub fn agent() -> Result<Agent, Error> {
    let commands = commands![wait, nap, look];
    Agent::builder(Model)
        .commands(commands)
        .max_steps(1000)
        .build()
}

/// The time as a message carries it.
pub fn stamp(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_micros() as u64
}

fn report_delay(since: u64) {
    println!("{}", stamp(SystemTime::now()).saturating_sub(since));
}

/// Does what the last message from the user says: `wait`, `work`, `nap STAMP` or `report STAMP`.
struct Model;

#[fellow::async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let mut replies = 0;
        for message in request.messages().iter().rev() {
            replies += usize::from(message.role() == Role::Assistant);
            let text = message.text();
            let (order, stamp) = text.split_once(' ').unwrap_or((&text, ""));
            let call = match (order, stamp.parse::<u64>(), replies) {
                ("wait", _, 0) => Call::new("", "wait", "{}"),
                ("nap", Ok(until), 0) => Call::new("", "nap", json!({"number": until}).to_string()),
                ("work", ..) => {
                    tokio::time::sleep(REPLY_TIME).await;
                    Call::new("", "look", json!({"number": replies}).to_string())
                }
                ("report", Ok(sent), 0) => {
                    report_delay(sent);
                    break;
                }
                ("wait" | "nap" | "report", ..) => break,
                _ => continue,
            };
            return Ok(Reply::new(Message::assistant("").with_call(call)));
        }
        Ok(Reply::new(Message::assistant("Done.")))
    }
}

#[fellow::input]
pub struct Numbered {
    /// Which one
    pub number: u64,
}

/// Waits up to a day for a signal that never comes.
#[command(resumable)]
async fn wait(context: &Context) -> Result<String, Error> {
    let day = Duration::from_secs(24 * 3600);
    let heard = context.wait_for("never", day).await?;
    Ok(heard.unwrap_or_default().to_string())
}

/// Sleeps until a time.
#[command(resumable)]
async fn nap(args: Numbered, context: &Context) -> Result<&'static str, Error> {
    let until = SystemTime::UNIX_EPOCH + Duration::from_micros(args.number);
    context.sleep_until(until).await?;
    report_delay(args.number);
    Ok("Awake.")
}

/// Stands for a command that reads.
#[command(read_only)]
async fn look(args: Numbered) -> String {
    args.number.to_string()
}
