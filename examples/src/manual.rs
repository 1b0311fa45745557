//! Compiles and runs the Rust blocks of the README and the manual, as doctests.

macro_rules! pages {
    ($($module:ident = $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $module {})*
    };
}

pages! {
    readme = "README.md",
    agent = "docs/agent.md",
    commands = "docs/commands.md",
    mcp = "docs/mcp.md",
    policies = "docs/policies.md",
    providers = "docs/providers.md",
    storage = "docs/storage.md",
    testing = "docs/testing.md",
    tracing = "docs/tracing.md",
    web_host = "docs/web-host.md",
}
