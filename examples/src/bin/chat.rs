//! A streaming chat that keeps a shopping list in the host's state.

use std::{io::Write, sync::Mutex};

use fellow::{Agent, Command, Context, Conversation, Event, Json, State, Stop, command};
use fellow_examples::{client, plain, read_line};

#[derive(Default)]
struct ShoppingList(Mutex<Vec<String>>);

#[fellow::input]
struct AddItemInput {
    /// What to buy
    item: String,
}

/// Gives the shopping list.
#[command(read_only)]
fn show_list(list: State<ShoppingList>) -> Json<Vec<String>> {
    Json(list.0.lock().unwrap().clone())
}

/// The same kind of command, made by hand.
fn add_item() -> Command {
    let add = |args: AddItemInput, ctx: Context| async move {
        let list = ctx.state::<ShoppingList>().ok_or("there is no list")?;
        list.0.lock().unwrap().push(args.item);
        Ok::<_, &str>("[OK] Added.")
    };
    Command::new("add_item", "Adds one item to the shopping list.", add)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let agent = Agent::builder(client()?)
        .instructions("You keep the user's shopping list.")
        .commands(show_list::command())
        .commands(add_item())
        .state(ShoppingList::default())
        .build()?;

    let chat = Conversation::new();
    while let Some(prompt) = read_line("> ").await {
        if prompt.is_empty() {
            continue;
        }
        let mut events = agent.run(prompt).conversation(&chat).stream();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Text { text, .. }) => print!("{}", plain(&text)),
                Ok(Event::Call { name, .. }) => eprintln!("[{name}]"),
                Ok(Event::Retry { .. }) => eprintln!("[trying again]"),
                Ok(Event::End { outcome, .. }) if outcome.stop() != Stop::Finished => {
                    eprintln!("[{}]", outcome.stop());
                }
                Err(error) => eprintln!("[{}]", plain(&error.to_string())),
                _ => {}
            }
            std::io::stdout().flush()?;
        }
        println!();
    }
    Ok(())
}
