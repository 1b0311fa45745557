//! The example that refunds 300 customers with one script.

use std::process::Stdio;

use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::{
    example,
    server::{Script, Server},
};

const CODE: &str = "
const twice = (await commands.list_orders({})).filter(order => order.charges == 2);
await Promise.all(twice.map(async ({customer, cents}) => {
  await commands.refund({customer, cents});
  await commands.mail({customer, text: 'We have refunded your second charge.'});
}));
return twice.length;";

#[tokio::test]
async fn two_requests_and_one_answer_refund_300_customers() {
    let replies = [
        Script::call("run_script", json!({"code": CODE})),
        Script::text("Done."),
    ];
    let model = Server::start(replies).await;
    let mut program = example(env!("CARGO_BIN_EXE_bulk"), &model);
    program
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = program.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"y\n").await.unwrap();
    let printed = String::from_utf8(child.wait_with_output().await.unwrap().stdout).unwrap();
    assert!(
        printed.ends_with("Refunds: 300. Mails: 300.\nDone.\n"),
        "{printed}"
    );
    assert_eq!(
        (model.received().len(), model.last().last_text()),
        (2, "300")
    );
}
