//! Runs a second under a worker and under dbos, on one server. Each run waits for a signal, and then has
//! ten effects. Its client starts it, sends the signal, and waits for its end.

use std::{
    collections::HashMap,
    process::Stdio,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use fellow::{
    Agent, Call, Client, Context, Conversation, Error, Message, Reply, Request, Role, Stop, Store,
    Worker, command, commands,
};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
    sync::oneshot,
    task::JoinSet,
    time::timeout,
};

use crate::{
    place::{Schema, connect},
    replica::Numbered,
};

const EFFECTS: usize = 10;
const AT_ONCE: [usize; 2] = [16, 64];
const ROUNDS: usize = 3;
const ROUND_TIME: Duration = Duration::from_secs(6);
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/dbos_runs.py");

#[derive(Clone, Copy)]
enum Engine {
    /// One handler waits and makes the calls, as a workflow does.
    Handler,
    /// The model makes each call in a step of its own.
    Steps { effects: usize },
    /// Python runs on one core at a time, so it also gets a process for each core.
    Dbos { processes: usize },
}

impl Engine {
    fn title(self) -> String {
        match self {
            Self::Handler => "`Worker`, a handler makes the calls".to_owned(),
            Self::Steps { .. } => "`Worker`, the model makes each call".to_owned(),
            Self::Dbos { processes } => format!("dbos, processes: {processes}"),
        }
    }
}

#[derive(Clone, Copy)]
struct Measurement {
    runs_per_second: f64,
    /// Of Fellow's alone.
    commits_per_run: Option<f64>,
}

pub async fn run() -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    let engines = [
        Engine::Handler,
        Engine::Steps { effects: EFFECTS },
        Engine::Dbos { processes: 1 },
        Engine::Dbos { processes: cores },
    ];
    println!("| Engine | At once | Runs/s | Range | Commits/run |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    for at_once in AT_ONCE {
        // The engines take turns, so that a change in the machine's load hits them alike.
        let mut rounds = engines.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (engine, rounds) in engines.into_iter().zip(&mut rounds) {
                rounds.push(measure(engine, at_once).await?);
            }
        }
        for (engine, mut rounds) in engines.into_iter().zip(rounds) {
            rounds.sort_by(|a, b| a.runs_per_second.total_cmp(&b.runs_per_second));
            let [low, median, high] =
                [0, ROUNDS / 2, ROUNDS - 1].map(|it| rounds[it].runs_per_second);
            let commits = rounds[ROUNDS / 2].commits_per_run;
            let commits = commits.map(|it| format!("{it:.1}")).unwrap_or_default();
            let title = engine.title();
            println!("| {title} | {at_once} | {median:.0} | {low:.0}–{high:.0} | {commits} |");
        }
    }

    let mut commits = Vec::new();
    for effects in [EFFECTS, 4 * EFFECTS] {
        commits.extend(measure(Engine::Steps { effects }, 1).await?.commits_per_run);
    }
    let per_step = (commits[1] - commits[0]) / (3 * EFFECTS) as f64;
    println!("\nEach further step with an effect takes {per_step:.2} commits.");
    Ok(())
}

async fn measure(engine: Engine, at_once: usize) -> Result<Measurement> {
    let mut schema = Schema::create().await?;
    let measurement = match engine {
        Engine::Dbos { processes } => under_dbos(&schema.server, processes, at_once).await?,
        _ => under_a_worker(&mut schema, engine, at_once).await?,
    };
    schema.remove().await?;
    Ok(measurement)
}

async fn under_dbos(server: &str, processes: usize, at_once: usize) -> Result<Measurement> {
    let python = std::env::var("PYTHON").context("PYTHON is not set")?;
    let numbers = [
        at_once.div_ceil(processes),
        ROUND_TIME.as_secs() as usize,
        EFFECTS,
    ];
    let mut children = Vec::new();
    for _ in 0..processes {
        let mut child = Command::new(&python)
            .args([SCRIPT, server])
            .args(numbers.map(|number| number.to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        ensure!(lines.next_line().await?.as_deref() == Some("ready"));
        children.push((child, lines));
    }
    for (child, _) in &mut children {
        let input = child.stdin.as_mut().context("no input")?;
        input.write_all(b"\n").await?;
    }
    let mut runs_per_second = 0.0;
    for (_, lines) in &mut children {
        let rate = lines.next_line().await?.context("dbos has failed")?;
        runs_per_second += rate.parse::<f64>()?;
    }
    Ok(Measurement {
        runs_per_second,
        commits_per_run: None,
    })
}

/// The clients that wait for the end of a run, by its conversation's id.
type Listeners = Arc<Mutex<HashMap<String, oneshot::Sender<String>>>>;

async fn under_a_worker(
    schema: &mut Schema,
    engine: Engine,
    at_once: usize,
) -> Result<Measurement> {
    let store = connect(&schema.url).await?;
    let agent = Agent::builder(Model(engine))
        .commands(commands![job, effect])
        .max_steps(100)
        .build()?;
    let listeners = Listeners::default();
    let to_tell = listeners.clone();
    let worker = Worker::new(store.clone(), move |chat| agent.resume(chat))
        .concurrency(at_once)
        .on_end(move |chat, ended| {
            let text = match ended {
                Ok(outcome) if outcome.stop() == Stop::Waiting => None,
                Ok(outcome) => Some(outcome.text().to_owned()),
                Err(error) => Some(error.to_string()),
            };
            if let Some(text) = text
                && let Ok(mut listeners) = to_tell.lock()
                && let Some(listener) = listeners.remove(&*chat.history()[0].text())
            {
                let _ = listener.send(text);
            }
            async {}
        })
        .spawn();

    let before = schema.commits().await?;
    let start = Instant::now();
    let mut clients = JoinSet::new();
    for client in 0..at_once {
        let store = store.clone();
        let listeners = listeners.clone();
        clients.spawn(async move {
            let mut runs = 0;
            while start.elapsed() < ROUND_TIME {
                run_once(store.clone(), &listeners, format!("{client}-{runs}")).await?;
                runs += 1;
            }
            anyhow::Ok(runs)
        });
    }
    let runs = clients
        .join_all()
        .await
        .into_iter()
        .sum::<Result<usize>>()? as f64;
    let runs_per_second = runs / start.elapsed().as_secs_f64();
    worker.drain(Duration::from_secs(10)).await;
    Ok(Measurement {
        runs_per_second,
        commits_per_run: Some((schema.commits().await? - before) / runs),
    })
}

async fn run_once(store: Arc<dyn Store>, listeners: &Listeners, id: String) -> Result<()> {
    let (tell, ended) = oneshot::channel();
    listeners
        .lock()
        .ok()
        .context("a panic")?
        .insert(id.clone(), tell);
    let chat = Conversation::open(store, &id).await?;
    chat.push(id).await?;
    chat.signal("go", true).await?;
    let text = timeout(Duration::from_secs(60), ended).await??;
    ensure!(text == "Done.", "{text}");
    Ok(())
}

struct Model(Engine);

#[fellow::async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let results = request
            .messages()
            .iter()
            .filter(|it| it.role() == Role::Tool);
        if let Some(failed) = results.clone().find(|it| it.text().starts_with("[ERROR]")) {
            return Ok(Reply::new(Message::assistant(failed.text().into_owned())));
        }
        let (name, number) = match (self.0, results.count()) {
            (Engine::Handler, 0) => ("job", EFFECTS),
            (_, 0) => ("job", 0),
            (Engine::Steps { effects }, step) if step <= effects => ("effect", step),
            _ => return Ok(Reply::new(Message::assistant("Done."))),
        };
        let call = Call::new("", name, json!({"number": number}).to_string());
        Ok(Reply::new(Message::assistant("").with_call(call)))
    }
}

/// Waits for the signal, and then has this many effects.
#[command(resumable)]
async fn job(args: Numbered, context: &Context) -> Result<&'static str> {
    let heard = context.wait_for("go", Duration::from_secs(3600)).await?;
    heard.context("the signal did not come")?;
    for number in 0..args.number {
        let output = context.call("effect", json!({"number": number})).await;
        ensure!(!output.is_error(), "{output:?}");
    }
    Ok("Done.")
}

/// Stands for a command with side effects.
#[command]
async fn effect(args: Numbered) -> String {
    args.number.to_string()
}
