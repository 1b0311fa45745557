//! Compiles and runs the Rust blocks of the README and the manual, as doctests.

macro_rules! pages {
    ($($module:ident = $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $module {})*
    };
}

pages! {
    readme = "README.md",
    agent = "docs/agent.md",
    builtins = "docs/builtins.md",
    bulk = "docs/bulk.md",
    commands = "docs/commands.md",
    config = "docs/config.md",
    control = "docs/control.md",
    custom_commands = "docs/custom-commands.md",
    effects = "docs/effects.md",
    investigating = "docs/investigating.md",
    local_model = "docs/local-model.md",
    mcp = "docs/mcp.md",
    policies = "docs/policies.md",
    postgres = "docs/postgres.md",
    privacy = "docs/privacy.md",
    production = "docs/production.md",
    providers = "docs/providers.md",
    sqlite = "docs/sqlite.md",
    storage = "docs/storage.md",
    sub_agents = "docs/sub-agents.md",
    temporal = "docs/temporal.md",
    testing = "docs/testing.md",
    tutorial = "docs/tutorial.md",
    ui = "docs/ui.md",
    waits = "docs/waits.md",
}
