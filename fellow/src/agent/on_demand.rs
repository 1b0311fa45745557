//! Commands that no request lists, and the two through which a model finds and calls them.

use futures_util::future::BoxFuture;
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::builder::AgentBuilder;
use crate::{
    Command, CommandError, Context, Registry,
    command::Purpose,
    text::{excerpt, nearest_first},
};

const FINDER: &str = "find_commands";
const FINDER_DESCRIPTION: &str = "Finds the command for a task. You have access to the user's live \
    data and systems through many commands that are not listed here. Unless a listed one fits, \
    always call this first. Never say that you lack access before you have searched.";
const DISPATCHER: &str = "call_command";
const DISPATCHER_DESCRIPTION: &str = "Runs a command that find_commands has found. Never guess a \
    name or its arguments.";

const MAX_FOUND: usize = 5;
const MAX_SUGGESTED: usize = 15;
const MAX_BRIEF_DESCRIPTION: usize = 200;

#[crate::input]
struct Search {
    /// A few words for what you want to do, such as "cancel order"
    query: String,
}

// A valid call never reaches a handler: it stands for the call that it names.
#[crate::input]
#[expect(dead_code, reason = "only describes and checks the arguments")]
struct Dispatch {
    /// The command's exact name
    name: String,
    /// The command's arguments, by its `parameters`
    arguments: Map<String, Value>,
}

type Ranking = BoxFuture<'static, Result<Vec<String>, CommandError>>;

/// The host's ranker, which is kept among the agent's states.
struct Ranker(Box<dyn Fn(String, Registry) -> Ranking + Send + Sync>);

impl AgentBuilder {
    /// Adds commands whose schemas are not sent. The model gets `find_commands` and `call_command`
    /// in their place, so a request stays small and its list of tools never changes.
    ///
    /// A call through `call_command` is a call to the command that it names, with that command's
    /// flags, policies, approvals and events. A direct call by the name works too.
    ///
    /// A call with wrong arguments gets the command's schema in its error. `find_commands` gives
    /// the five best matches with their schemas, and never a command that the run has left out.
    /// Policies are not asked about it. No command of yours may have one of the two names.
    ///
    /// ```
    /// use fellow::{Agent, command, commands, testing::ScriptedClient};
    ///
    /// /// Tells the time.
    /// #[command(read_only)]
    /// fn clock() -> &'static str {
    ///     "noon"
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
    /// let client = ScriptedClient::new()
    ///     .call("find_commands", r#"{"query": "what time is it"}"#)
    ///     .call("call_command", r#"{"name": "clock", "arguments": {}}"#)
    ///     .text("It is noon.");
    /// let agent = Agent::builder(client.clone()).commands_on_demand(commands![clock]).build()?;
    /// agent.run("What time is it?").await?;
    /// assert_eq!(client.requests()[2].last_text(), "noon");
    /// # Ok(()) }
    /// ```
    pub fn commands_on_demand(mut self, commands: impl Into<Registry>) -> Self {
        let registry = &mut self.0.rules.registry;
        registry.merge(commands.into().with_purpose(Purpose::OnDemand));
        let on_demand = registry.iter().filter(|command| is_to_be_found(command));
        let searched: Registry = on_demand.cloned().collect();
        if searched.is_empty() {
            return self;
        }
        for command in [finder(searched), dispatcher()] {
            // One of the host's by that name stays, and building the agent then says so.
            if !registry.get(command.name()).is_some_and(Command::is_hosts) {
                registry.add(command);
            }
        }
        self
    }

    /// Sets how `find_commands` ranks the [commands on demand](Self::commands_on_demand), in place
    /// of [`Registry::search`], as by embeddings.
    ///
    /// `ranker` gets the model's query and the commands that the run may use. It gives their names,
    /// the best first, and the model is shown the first five. Its error goes to the model.
    ///
    /// ```
    /// # let builder = fellow::Agent::builder(fellow::testing::ScriptedClient::new());
    /// # async fn translate(text: String) -> std::io::Result<String> { Ok(text) }
    /// builder.rank_commands(|query, commands| async move {
    ///     let best = commands.search(&translate(query).await?, 5);
    ///     Ok::<_, std::io::Error>(best.iter().map(|command| command.name().to_owned()).collect())
    /// });
    /// ```
    pub fn rank_commands<F, Fut, E>(self, ranker: F) -> Self
    where
        F: Fn(String, Registry) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<String>, E>> + Send + 'static,
        E: Into<CommandError>,
    {
        self.state(Ranker(Box::new(move |query, commands| {
            let ranking = ranker(query, commands);
            Box::pin(async move { ranking.await.map_err(Into::into) })
        })))
    }
}

fn is_to_be_found(command: &Command) -> bool {
    command.purpose() == Purpose::OnDemand && !command.is_internal()
}

fn dispatcher() -> Command {
    let refuse = |_: Dispatch, _| async {
        Err::<(), _>(CommandError::new(
            "not run: call that command by its own name",
        ))
    };
    Command::new(DISPATCHER, DISPATCHER_DESCRIPTION, refuse)
        .read_only()
        .with_purpose(Purpose::Dispatcher)
}

/// It keeps the registry, and so one index serves every run, whatever those leave out.
fn finder(searched: Registry) -> Command {
    let search = move |args: Search, context: Context| {
        let searched = searched.clone();
        async move { find(&searched, args.query, &context).await }
    };
    Command::new(FINDER, FINDER_DESCRIPTION, search)
        .read_only()
        .with_purpose(Purpose::Finder)
}

async fn find(
    searched: &Registry,
    query: String,
    context: &Context,
) -> Result<String, CommandError> {
    let rules = context.rules();
    let usable = |name: &str| {
        let command = rules.registry.get(name);
        command.filter(|command| is_to_be_found(command))
    };
    let all_usable = || searched.iter().filter_map(|command| usable(command.name()));
    let found: Vec<&Command> = match context.state::<Ranker>() {
        None => {
            let ranked = searched.search(&query, usize::MAX).into_iter();
            let ranked = ranked.filter_map(|command| usable(command.name()));
            ranked.take(MAX_FOUND).collect()
        }
        Some(ranker) => {
            let candidates = if all_usable().count() == searched.len() {
                searched.clone()
            } else {
                all_usable().cloned().collect()
            };
            let names =
                IndexSet::<String>::from_iter((*ranker).0(query.clone(), candidates).await?);
            let ranked = names.iter().filter_map(|name| usable(name));
            ranked.take(MAX_FOUND).collect()
        }
    };
    if found.is_empty() {
        return Ok(nothing_found(&query, all_usable()));
    }
    #[cfg(feature = "scripts")]
    if rules.registry.has(Purpose::Scripts) {
        return Ok(declare(&found, rules.max_output));
    }
    Ok(describe(&found, rules.max_output))
}

fn nothing_found<'a>(query: &str, commands: impl Iterator<Item = &'a Command>) -> String {
    let mut names = nearest_first(query, commands.map(Command::name));
    let count = names.len();
    names.truncate(MAX_SUGGESTED);
    format!(
        "No command matches. Call {FINDER} again with other words. Of the {count} commands, these \
         have the nearest names: {}.",
        names.join(", ")
    )
}

/// One line of JSON for each. A schema is left out whole where the size limit would cut it.
fn describe(found: &[&Command], max_bytes: usize) -> String {
    let advice = format!(
        "The user does not see this list. Run the command that fits yourself: your next reply is a \
         call of {DISPATCHER}, with {{\"name\": the command's name, \"arguments\": its arguments}}. \
         If none fits, search with other words."
    );
    let brief = |command: &&Command| {
        let description = excerpt(command.description(), MAX_BRIEF_DESCRIPTION);
        json!({"name": command.name(), "description": description}).to_string()
    };
    let mut lines: Vec<String> = found.iter().map(brief).collect();
    let mut bytes = advice.len() + lines.iter().map(|line| line.len() + 1).sum::<usize>();
    for (line, command) in lines.iter_mut().zip(found) {
        let whole = json!({
            "name": command.name(),
            "description": command.description(),
            "parameters": command.spec().parameters(),
        });
        let whole = whole.to_string();
        if bytes - line.len() + whole.len() <= max_bytes {
            bytes = bytes - line.len() + whole.len();
            *line = whole;
        }
    }
    lines.push(advice);
    lines.join("\n")
}

/// The comments are left out of those for which the size limit has no room.
#[cfg(feature = "scripts")]
fn declare(found: &[&Command], max_bytes: usize) -> String {
    use crate::command::{Detail, declarations};

    let with_details_for = |count: usize| {
        let whole = found[..count].iter().map(|&it| (it, Detail::Whole));
        let brief = found[count..].iter().map(|&it| (it, Detail::Brief));
        format!(
            "{}\nThe user does not see this list. Run the command that fits yourself: your next \
             reply is a call of run_script, or of {DISPATCHER} with {{\"name\": the command's name, \
             \"arguments\": its args}}. If none fits, search with other words.",
            declarations(whole.chain(brief))
        )
    };
    let mut texts = (1..=found.len()).rev().map(with_details_for);
    let fitting = texts.find(|text| text.len() <= max_bytes);
    fitting.unwrap_or_else(|| with_details_for(0))
}
