//! Runs a test in a process with the environment that it needs.

use std::{env, process::Command};

const PREFIXES: [&str; 2] = ["AWS_", "AZURE_"];
const ENDINGS: [&str; 4] = ["_API_KEY", "_BASE_URL", "_PROXY", "HF_TOKEN"];

/// Whether this process has exactly these variables of providers and proxies. If not, `test` is
/// first run, and must pass, in one that does.
pub(crate) fn has_environment(test: &str, variables: &[(&str, &str)]) -> bool {
    if is_child() {
        return true;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if PREFIXES.iter().any(|start| upper.starts_with(start))
            || ENDINGS.iter().any(|end| upper.ends_with(end))
        {
            child.env_remove(name);
        }
    }
    child.env("FELLOW_TEST_CHILD", "1").envs(variables.to_vec());
    let output = String::from_utf8(child.args(["--exact", test]).output().unwrap().stdout).unwrap();
    assert!(output.contains(" 1 passed"), "{output}");
    false
}

pub(crate) fn is_child() -> bool {
    env::var_os("FELLOW_TEST_CHILD").is_some()
}
