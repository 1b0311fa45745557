//! Times a search among 1,000 commands, and weighs the first request with them listed and on demand.

use std::{
    error::Error,
    hint::black_box,
    io::{BufRead, BufReader},
    net::TcpListener,
    time::{Duration, Instant},
};

use fellow::{Agent, AgentBuilder, Command, OpenAi, Registry, serde_json::json};

const VERBS: &str = "create list update delete export archive share restore approve refund";
const AREAS: &str = "billing support shipping payroll marketing legal security travel sales design";
const THINGS: &str =
    "order invoice ticket report contract message account schedule budget customer";

fn commands() -> Registry {
    let mut registry = Registry::new();
    for verb in VERBS.split(' ') {
        for area in AREAS.split(' ') {
            registry.extend(THINGS.split(' ').map(|thing| command(verb, area, thing)));
        }
    }
    registry
}

fn command(verb: &str, area: &str, thing: &str) -> Command {
    let schema = json!({"type": "object", "required": ["id"], "properties": {
        "id": {"type": "integer", "description": format!("The number of the {thing}")},
        "note": {"type": "string", "description": "Why this is done, for the record"},
    }});
    let description = format!("Lets the user {verb} one {thing} of the {area} department.");
    Command::from_schema(
        format!("{verb}_{area}_{thing}"),
        description,
        schema,
        |_, _| async {},
    )
}

fn time_searches(registry: &Registry) -> Duration {
    // Its words "user", "number" and "record" are in every command, which is the slowest case.
    let query = "The user asks to refund the shipping order with number 1042, for the record";
    let mut times: Vec<Duration> = (0..501)
        .map(|_| {
            let start = Instant::now();
            black_box(registry.search(black_box(query), 5));
            start.elapsed()
        })
        .collect();
    times.sort();
    times[times.len() / 2]
}

/// The length of the body that a server on loopback is sent, which then hangs up.
async fn first_request_bytes(
    add_commands: impl FnOnce(AgentBuilder) -> AgentBuilder,
) -> Result<usize, Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let server = std::thread::spawn(move || {
        let (stream, _) = listener.accept().ok()?;
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        lines.find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
    });
    let client = OpenAi::builder("model")
        .base_url(url)
        .api_key("none")
        .build()?;
    let agent = add_commands(Agent::builder(client))
        .max_retries(0)
        .build()?;
    let _hung_up = agent.run("Refund order 1042.").await;
    Ok(server.join().ok().flatten().ok_or("no request came")?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let registry = commands();
    let start = Instant::now();
    registry.search("", 5);
    println!(
        "building the index of {} commands: {:?}",
        registry.len(),
        start.elapsed()
    );
    println!(
        "one search, the median of 501: {:?}",
        time_searches(&registry)
    );

    let listed = first_request_bytes(|agent| agent.commands(registry.clone())).await?;
    let on_demand = first_request_bytes(|agent| agent.commands_on_demand(registry)).await?;
    println!("the first request: {listed} bytes with all listed, {on_demand} on demand");
    Ok(())
}
