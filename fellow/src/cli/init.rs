//! `fellow init`: a first config for the project.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::{
    project::{CONFIG_FILE, Project, consent, user_config},
    system::files,
};
use crate::{Config, DEFAULT_MODEL, Error};

const TEMPLATE: &str = include_str!("init.yml");
const CLIENT: &str = "ai_client:
  client: openai # or anthropic, gemini, ollama and more
  config:
    model: $MODEL";
const USERS_CLIENT: &str =
    "# The model is the one in your own config, unless you set `ai_client` here.";
const NODE: &[&str] = &["package.json"];
const PYTHON: &[&str] = &[
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "*.py",
];

/// A tool that a project uses, which it shows by having one of these files.
struct Tool {
    markers: &'static [&'static str],
    /// Where it keeps downloads. `$CACHE` and `$DATA` are the system's folders for such things.
    caches: &'static [&'static str],
    /// The environment variables that its programs commonly read.
    variables: &'static [&'static str],
    tests: &'static str,
}

// Of cargo's home, the programs and the settings stay out of reach.
#[rustfmt::skip]
const TOOLS: &[Tool] = &[
    Tool {
        markers: &["Cargo.toml"],
        caches: &["${CARGO_HOME:-~/.cargo}/registry", "${CARGO_HOME:-~/.cargo}/git"],
        variables: &[],
        tests: "cargo test",
    },
    Tool { markers: NODE, caches: &["~/.npm"], variables: &["NODE_ENV"], tests: "npm test" },
    Tool { markers: &["pnpm-lock.yaml"], caches: &["$DATA/pnpm/store", "$CACHE/pnpm"], variables: &[], tests: "pnpm test" },
    Tool { markers: &["yarn.lock"], caches: &["$CACHE/yarn", "~/.yarn/berry"], variables: &[], tests: "yarn test" },
    Tool { markers: PYTHON, caches: &["$CACHE/pip"], variables: &[], tests: "python3 -m pytest" },
    Tool { markers: &["uv.lock"], caches: &["$CACHE/uv"], variables: &[], tests: "uv run pytest" },
    Tool { markers: &["poetry.lock"], caches: &["$CACHE/pypoetry"], variables: &[], tests: "poetry run pytest" },
    Tool {
        markers: &["go.mod"],
        caches: &["${GOPATH:-~/go}/pkg", "$CACHE/go-build"],
        variables: &[],
        tests: "go test",
    },
];

/// Gives what the user is to be told.
pub(super) fn init(project: &Project) -> Result<String, Error> {
    let client = if user_config::names_a_model()? {
        USERS_CLIENT
    } else {
        CLIENT
    };
    let text = config_text(&project.root, client);
    let write = || files::write_new(&project.root.join(CONFIG_FILE), &text);
    let trust = if consent::trust_if_fresh(project, write)? {
        "This project is trusted, so `fellow` reads that file by itself. Try `fellow chat`."
    } else {
        "This project is not trusted, since it came with code, a config or runs for Fellow. \
         Review those, then run `fellow trust`."
    };
    Ok(format!(
        "[OK] Config file created: {CONFIG_FILE}\n[INFO] {trust}"
    ))
}

fn config_text(root: &Path, client: &str) -> String {
    let tools: Vec<_> = TOOLS.iter().filter(|tool| is_used(tool, root)).collect();
    let caches = tools
        .iter()
        .flat_map(|tool| tool.caches)
        .map(|cache| with_system_folders(cache));
    let variables: Vec<_> = tools
        .iter()
        .flat_map(|tool| tool.variables)
        .copied()
        .collect();
    let commands = Config::default().commands.0.into_keys();
    TEMPLATE
        .replace("$CLIENT", client)
        .replace("$MODEL", DEFAULT_MODEL)
        .replace("$COMMANDS", &items(commands, "  "))
        .replace("$VARIABLES", &variables.join(", "))
        .replace(
            "$TESTS",
            tools.last().map_or("make test", |tool| tool.tests),
        )
        .replace("$WRITABLE", &items(caches, "    "))
}

/// A marker counts in the project's folder, or one level down, as in `frontend/package.json`.
fn is_used(tool: &Tool, root: &Path) -> bool {
    let root = glob::Pattern::escape(&root.to_string_lossy());
    let is_there =
        |pattern: String| glob::glob(&pattern).is_ok_and(|mut found| found.next().is_some());
    tool.markers.iter().any(|marker| {
        is_there(format!("{root}/{marker}")) || is_there(format!("{root}/*/{marker}"))
    })
}

/// The config is shared, so a folder in the user's home is written with `~`.
fn with_system_folders(cache: &str) -> String {
    let shown = |folder: Option<PathBuf>, usual: &str| {
        let Some(folder) = folder else {
            return usual.to_owned();
        };
        match env::home_dir().and_then(|home| Some(folder.strip_prefix(home).ok()?.to_owned())) {
            Some(in_home) => format!("~/{}", in_home.display()),
            None => folder.display().to_string(),
        }
    };
    cache
        .replace("$CACHE", &shown(dirs::cache_dir(), "~/.cache"))
        .replace("$DATA", &shown(dirs::data_local_dir(), "~/.local/share"))
}

/// The items of a YAML list, each on a new line.
fn items(values: impl Iterator<Item = String>, indent: &str) -> String {
    let item = |value: String| {
        if value.contains([' ', '#', '\\']) {
            format!("\n{indent}- {}", serde_json::Value::from(value))
        } else {
            format!("\n{indent}- {value}")
        }
    };
    values.map(item).collect()
}
