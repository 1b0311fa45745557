//! What the answer "always" covers.
//!
//! A further argument can make most programs do something else, as `--hard` does to `git reset`. So
//! the answer covers the very line that was shown, unless that is known to name one job: a script,
//! or a subcommand that only looks, builds or tests.

use serde_json::Value;

use crate::{
    PendingCall,
    builtins::{has_shell_syntax, quote},
};

/// The starts of the lines that may go on with any arguments. `*` is a word that is no option.
#[rustfmt::skip]
const ONE_JOB: &[&str] = &[
    "git status", "git diff", "git log", "git show", "git blame", "git ls-files", "git add",
    "cargo build", "cargo check", "cargo clippy", "cargo doc", "cargo fmt", "cargo test",
    "go build", "go test", "go vet", "dotnet build", "dotnet test",
    "npm test", "npm run *", "pnpm test", "pnpm run *", "yarn test", "yarn run *",
    "pytest", "python -m pytest", "python -m unittest", "uv run pytest", "poetry run pytest",
    "ls", "wc",
    "python *", "node *", "ruby *", "perl *", "php *", "sh *", "bash *", "dash *", "zsh *",
];

/// In words for the user. Two calls are covered by one answer if their scopes are equal.
pub(super) fn scope_of(call: &PendingCall) -> String {
    let arguments = call.arguments();
    let field = match call.name() {
        "run_command" => "program",
        "run_python" => "filepath",
        "pip_install" => "package_name",
        name => return name.to_owned(),
    };
    match arguments[field].as_str() {
        Some(program) if field == "program" => scope_of_line(program, arguments),
        Some(what) => format!("{} {}", call.name(), quote(what)),
        None => format!("{} {arguments}", call.name()),
    }
}

fn scope_of_line(program: &str, arguments: &Value) -> String {
    let rest = arguments["args"].as_array().into_iter().flatten();
    let mut words = vec![program];
    words.extend(rest.filter_map(Value::as_str));
    let mut line: Vec<_> = words.iter().map(|word| quote(word)).collect();
    if !words.iter().any(|word| has_shell_syntax(word))
        && let Some(length) = ONE_JOB
            .iter()
            .find_map(|start| matching_length(start, &words))
    {
        line.truncate(length);
        line.push("…".into());
    }
    let line = line.join(" ");
    match arguments["directory"].as_str() {
        None | Some("" | ".") => format!("`{line}`"),
        Some(directory) => format!("`{line}` in {}", quote(directory)),
    }
}

/// How many words the start has, if the line begins with it.
fn matching_length(start: &str, words: &[&str]) -> Option<usize> {
    let (program, arguments) = words.split_first()?;
    let file = program.rsplit(['/', '\\']).next()?.trim_end_matches(".exe");
    // `python3.12` is Python.
    let name = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let mut given = [&name].into_iter().chain(arguments);
    let mut length = 0;
    for wanted in start.split(' ') {
        let word = given.next()?;
        let is_option = word.starts_with(['-', '+']);
        if *word != wanted && (wanted != "*" || is_option) {
            return None;
        }
        length += 1;
    }
    Some(length)
}
