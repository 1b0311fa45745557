//! Jobs for a script, on SQLite.

use anyhow::{Result, ensure};
use fellow::{
    Agent, Conversation, Registry, Scripts, commands, serde_json::json, testing::ScriptedClient,
};

use crate::{
    meter::Meter,
    model::{export, many_commands, pay},
    stores::{Kind, Scratch},
    table::Table,
};

pub async fn measure(table: &mut Table) -> Result<()> {
    table.row("Effects in turn", 100, in_turn).await?;
    table.row("Effects side by side", 100, side_by_side).await?;
    table
        .row("Kilobytes of a result", 400, large_result)
        .await?;
    table.row("Declared commands", 100, declarations).await
}

/// The script must return `true`.
async fn run(code: String, commands: Registry, meter: &mut Meter) -> Result<()> {
    let scratch = Scratch::new(Kind::Sqlite).await?;
    let chat = Conversation::open(scratch.store.clone(), "chat").await?;
    meter.restart()?;

    let client = ScriptedClient::new().call("run_script", json!({"code": code}));
    let agent = Agent::builder(client.text("Done.")).commands(commands);
    let agent = agent.scripts(Scripts::new()).build()?;
    agent.run("Go.").conversation(&chat).await?.finished()?;
    meter.stop()?;
    let result = chat.history()[2].text().into_owned();
    ensure!(result == "true", "the script gave {result}");
    Ok(())
}

async fn in_turn(calls: usize, meter: &mut Meter) -> Result<()> {
    let code = format!(
        "for (let order = 0; order < {calls}; order++) await commands.pay({{order}});
        return true;"
    );
    run(code, commands![pay], meter).await
}

async fn side_by_side(calls: usize, meter: &mut Meter) -> Result<()> {
    let code = format!(
        "const orders = Array.from({{length: {calls}}}, (_, order) => ({{order}}));
        await Promise.all(orders.map(order => commands.pay(order)));
        return true;"
    );
    run(code, pay::command().concurrency(16).into(), meter).await
}

async fn large_result(kilobytes: usize, meter: &mut Meter) -> Result<()> {
    let code = format!(
        "const text = await commands.export({{kilobytes: {kilobytes}}});
        return text.length > 900 * {kilobytes};"
    );
    run(code, commands![export], meter).await
}

async fn declarations(count: usize, meter: &mut Meter) -> Result<()> {
    let code = "return await commands.records_7({account_7: 'Ada'}) === 'None.';";
    run(code.into(), many_commands(count), meter).await
}
