//! A restaurant's host, behind the React page in `examples/use-chat`. `use_chat [PORT [FOLDER]]`

mod routes;

use std::{
    env,
    fs::File,
    io::{self, Write},
    net::Ipv4Addr,
    path::PathBuf,
};

use anyhow::Context;
use fellow::{Agent, Command, FileStore, State, command, policy::RequireUserConfirmation};
use tokio::net::TcpListener;
use tracing_subscriber::filter::LevelFilter;

const INSTRUCTIONS: &str = "You take bookings for the restaurant Juniper. If a guest asks what a \
                            time is for them, look up their time zone. Answer briefly, in plain text.";

/// The file that stands for the restaurant's book.
struct Bookings(PathBuf);

#[fellow::input]
struct Booking {
    /// The day and the time, such as "Friday at 19:00"
    when: String,
    /// How many people are coming
    #[schemars(range(min = 1, max = 12))]
    guests: u8,
    /// What the kitchen should know, if anything
    note: Option<String>,
}

/// Books a table, once the guest has confirmed it.
#[command]
fn book_table(args: Booking, bookings: State<Bookings>) -> io::Result<&'static str> {
    let line = serde_json::json!([args.when, args.guests, args.note]);
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(&bookings.0)?;
    file.write_all(format!("{line}\n").as_bytes())?;
    Ok("The table is booked.")
}

#[fellow::input]
struct Nothing {}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let log = tracing_subscriber::fmt().with_max_level(LevelFilter::WARN);
    log.with_writer(io::stderr).init();

    let mut args = env::args().skip(1);
    let port = args.next().map_or(Ok(3001), |port| port.parse());
    let port = port.context("usage: use_chat [PORT [FOLDER]]")?;
    let folder = PathBuf::from(args.next().unwrap_or_else(|| ".fellow/use-chat".to_owned()));

    let mut commands = fellow::commands![book_table];
    commands.policy_for("book_table", RequireUserConfirmation::new("Book it?"));
    let time_zone =
        Command::answered_by_host::<Nothing>("time_zone", "Gives the guest's time zone.");
    commands.add(time_zone.read_only());
    let agent = Agent::builder(fellow_examples::client()?)
        .instructions(INSTRUCTIONS)
        .commands(commands)
        .state(Bookings(folder.join("bookings.jsonl")))
        .build()?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    let routes = routes::routes(agent, FileStore::new(folder.join("chats"))).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}
