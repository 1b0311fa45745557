//! What the workers do, over and over.

use fellow::{
    Agent, Call, Client, Conversation, Error, Message, PostgresStore, Reply, Request, Stop,
    command, commands,
};
use sqlx::PgPool;

pub const STEPS_PER_RUN: usize = 20;
const RESULT_BYTES: usize = 1000;

#[derive(Clone, Copy)]
pub enum Workload {
    /// No Fellow: commits of one row each, to show what this server and disk can do.
    BareInserts,
    ReadOnlyRun,
    SideEffectRun,
    /// Opens the conversation and takes a lease for every step, as a workflow engine does.
    SideEffectSteps,
}

impl Workload {
    pub const ALL: [Self; 4] = [
        Self::BareInserts,
        Self::ReadOnlyRun,
        Self::SideEffectRun,
        Self::SideEffectSteps,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::BareInserts => "bare inserts",
            Self::ReadOnlyRun => "`run`, read-only calls",
            Self::SideEffectRun => "`run`, calls with side effects",
            Self::SideEffectSteps => "`open` and `step`, calls with side effects",
        }
    }

    pub fn agent(self) -> Result<Agent, Error> {
        let command = if matches!(self, Self::ReadOnlyRun) {
            "look"
        } else {
            "change"
        };
        Agent::builder(InstantModel { command })
            .commands(commands![look, change])
            .build()
    }

    /// Does one conversation's worth, and gives the number of steps.
    pub async fn once(
        self,
        agent: &Agent,
        store: &PostgresStore,
        pool: &PgPool,
        id: &str,
    ) -> anyhow::Result<usize> {
        let open = || Conversation::open(store.clone(), id);
        let mut steps = 0;
        match self {
            Self::BareInserts => {
                for _ in 0..STEPS_PER_RUN {
                    let insert = sqlx::query("INSERT INTO bare (record) VALUES ($1)");
                    steps += insert.bind(result()).execute(pool).await?.rows_affected() as usize;
                }
            }
            Self::ReadOnlyRun | Self::SideEffectRun => {
                steps = agent
                    .run("Work.")
                    .conversation(&open().await?)
                    .await?
                    .steps();
            }
            Self::SideEffectSteps => {
                open().await?.push("Work.").await?;
                loop {
                    let outcome = agent.step(&open().await?).await?;
                    steps += outcome.steps();
                    if outcome.stop() != Stop::Stepped {
                        break;
                    }
                }
            }
        }
        anyhow::ensure!(steps == STEPS_PER_RUN, "a run took {steps} steps");
        Ok(steps)
    }
}

struct InstantModel {
    command: &'static str,
}

#[fellow::async_trait]
impl Client for InstantModel {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        Ok(next_reply(
            request,
            Message::assistant("Working."),
            self.command,
        ))
    }
}

/// The message as a reply, with a call of the command unless it is the run's last.
pub fn next_reply(request: Request<'_>, message: Message, command: &str) -> Reply {
    let step = request.messages().len().div_ceil(2);
    if step == STEPS_PER_RUN {
        return Reply::new(message);
    }
    let call = Call::new("", command, format!(r#"{{"step":{step}}}"#));
    Reply::new(message.with_call(call))
}

#[fellow::input]
pub struct StepInput {
    /// The step's number
    step: usize,
}

/// Stands for a command that reads.
#[command(read_only)]
async fn look(args: StepInput) -> String {
    format!("{} {}", args.step, result())
}

/// Stands for a command with side effects.
#[command]
pub async fn change(args: StepInput) -> String {
    format!("{} {}", args.step, result())
}

/// PostgreSQL compresses no row this small, so what the text says does not matter.
fn result() -> String {
    "x".repeat(RESULT_BYTES)
}
