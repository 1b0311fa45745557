//! A file as people write them: private items, a renamed command, and a helper beside it.

#[fellow::input]
struct GreetInput {
    /// Whom to greet
    name: String,
}

/// Greets somebody.
#[fellow::command(read_only)]
fn greet(args: GreetInput) -> String {
    super::r#type::sentence("Hello", &args.name)
}

/// Says goodbye.
#[fellow::command(name = "say-goodbye")]
fn goodbye(args: GreetInput) -> String {
    super::r#type::sentence("Goodbye", &args.name)
}

/// Is never compiled.
#[cfg(any())]
#[fellow::command]
fn absent() {}
