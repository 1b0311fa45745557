//! What a provider binds to a conversation: thinking, containers and unfinished replies.

use std::{collections::HashMap, sync::Mutex};

use fellow::{
    Agent, Api, Client, Command, CommandSpec, Message, Request, Stop, Usage,
    testing::ScriptedClient,
};
use serde_json::{Value, json};

use crate::{
    protocol::{Generate, Messages, Responses, candidate, claude, look_and_fail, message},
    rules::list,
    server::{Script, Server},
    wire::{call_item, events, look, whole_response},
};

/// A Claude that signs each thought, and refuses one whose conversation has changed before it.
async fn binding_claude(is_done: fn(usize) -> bool) -> Server {
    let signed = Mutex::new(HashMap::new());
    let prefix = |body: &Value, turns: &[Value]| {
        let all = json!([body["system"], body["tools"], turns]).to_string();
        all.replace(r#","cache_control":{"type":"ephemeral"}"#, "")
    };
    let server = Server::answering(move |number, request| {
        let mut signed = signed.lock().unwrap();
        let turns = list(&request.body["messages"]);
        for (index, turn) in turns.iter().enumerate() {
            if let Some(signature) = turn["content"][0]["signature"].as_str()
                && signed[signature] != prefix(&request.body, &turns[..index])
            {
                let words = "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
                return Script::new(400, json!({"error": {"message": words}}));
            }
        }
        signed.insert(number.to_string(), prefix(&request.body, turns));
        let thought =
            json!({"type": "thinking", "thinking": "Hm.", "signature": number.to_string()});
        let reply = |content, reason| {
            let mut reply = message(content, reason);
            reply["usage"]["input_tokens"] = (request.body.to_string().len() / 4).into();
            Script::ok(reply)
        };
        if is_done(number) || request.body["tools"].is_null() {
            let text = json!({"type": "text", "text": "Done."});
            return reply(json!([thought, text]), "end_turn");
        }
        let call = json!({"type": "tool_use", "id": format!("toolu_{number}"), "name": "look", "input": {"n": number}});
        reply(json!([thought, call]), "tool_use")
    });
    server.await
}

fn signatures(body: &Value) -> Vec<&str> {
    let turns = list(&body["messages"]).iter();
    turns
        .filter_map(|turn| turn["content"][0]["signature"].as_str())
        .collect()
}

#[tokio::test]
async fn thinking_goes_back_only_while_all_before_it_is_unchanged() {
    let server = binding_claude(|_| false).await;
    let client = claude(&server).build().unwrap();
    let mut messages = vec![Message::user("hello")];
    let mut commands = vec![look()];
    let mut instructions = Message::system("Be brief.");
    let expected: [&[&str]; 8] = [&[], &["0"], &["0", "1"], &["0"], &[], &[], &[], &["6"]];
    for (step, kept) in expected.into_iter().enumerate() {
        match step {
            3 => messages[2] = Message::result("toolu_0", "shortened"),
            4 => commands.push(CommandSpec::new("more", "More.", json!({"type": "object"}))),
            5 => instructions = Message::system("Be kind."),
            6 => messages[0] = Message::user("A summary."),
            _ => {}
        }
        let request = Request::new(&messages).with_commands(&commands);
        let reply = client
            .complete(request.with_instructions(&instructions))
            .await;
        let stored = serde_json::to_string(reply.unwrap().message()).unwrap();
        assert_eq!(signatures(&server.last().body), kept, "{step}");
        messages.push(serde_json::from_str(&stored).unwrap());
        messages.push(Message::result(format!("toolu_{step}"), "done"));
    }
    assert_eq!(server.received().len(), expected.len());
}

#[tokio::test]
async fn a_run_keeps_all_its_thinking() {
    let server = binding_claude(|number| number == 3).await;
    let agent = Agent::builder(Messages.client(&server)).commands(look_and_fail());
    agent.build().unwrap().run("Go.").await.unwrap();
    assert_eq!(signatures(&server.last().body), ["0", "1", "2"]);
    assert_eq!(server.received().len(), 4);
}

#[tokio::test]
async fn a_container_goes_back_until_it_is_gone() {
    let call = json!({"type": "tool_use", "id": "a", "name": "look", "input": {}});
    let container = json!({"id": "container_1", "expires_at": "2027-01-01T00:00:00Z"});
    let mut whole = message(json!([call]), "tool_use");
    whole["container"] = container.clone();
    let streamed = events([
        json!({"type": "message_start", "message": {"content": [call]}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use", "container": container}}),
        json!({"type": "message_stop"}),
    ]);
    let gone = json!({"error": {"type": "not_found_error", "message": "Container not found: container_1"}});
    for first in [Script::ok(whole), Script::ok(streamed)] {
        let without = Script::ok(message(json!([call]), "tool_use"));
        let scripts = [
            first,
            without,
            Script::new(404, &gone),
            Messages.says("Done."),
        ];
        let server = Server::start(scripts).await;
        let search = json!({"type": "web_search_20260209", "name": "web_search"});
        let client = claude(&server).server_tool(search).build().unwrap();
        let agent = Agent::builder(client)
            .commands(look_and_fail())
            .build()
            .unwrap();
        // One conversation's expired container says nothing about another's.
        for _ in 0..2 {
            assert_eq!(agent.run("Go.").await.unwrap().text(), "Done.");
        }
        let received = server.received();
        let sent = received
            .iter()
            .map(|request| request.body["container"].as_str());
        let in_one_run = [None, Some("container_1"), Some("container_1"), None];
        assert_eq!(Vec::from_iter(sent), in_one_run.repeat(2));
    }
}

#[tokio::test]
async fn gemini_goes_on_from_its_token() {
    let hop = |parts, token| {
        let mut chunk = candidate(parts, "CONTINUATION");
        chunk["candidates"][0]["continuationToken"] = json!(token);
        Script::ok(events([chunk]))
    };
    let server = Server::start([
        hop(json!([{"text": "Hm.", "thought": true}]), "b25l"),
        hop(json!([{"text": "An "}]), "dHdv"),
        Generate.says("orca."),
    ])
    .await;
    let agent = Agent::builder(Generate.client(&server)).build().unwrap();
    let outcome = agent.run("Name a whale.").await.unwrap();
    assert_eq!(outcome.finished().unwrap(), "An orca.");
    assert_eq!(outcome.usage(), Usage::new(30, 15));
    let received = server.received();
    for (request, token) in received[1..].iter().zip(["b25l", "dHdv"]) {
        let mut same = received[0].body.clone();
        same["continuationToken"] = token.into();
        assert_eq!(request.body, same);
    }

    let again = agent.run("Another.").conversation(outcome.conversation());
    again.await.unwrap();
    let next = &server.received()[3].body;
    assert_eq!(
        next["contents"][1]["parts"],
        json!([{"text": "An "}, {"text": "orca."}])
    );
    assert_eq!(next.get("continuationToken"), None);
}

#[tokio::test]
async fn gemini_stops_without_a_token_and_at_a_filter() {
    for (reason, stop) in [
        ("CONTINUATION", Stop::CutOff),
        ("ESCALATION", Stop::Refused),
        ("PUP_LIMITED_DISABLED", Stop::Refused),
    ] {
        let server = Server::start([Generate.ends_with(reason)]).await;
        let agent = Agent::builder(Generate.client(&server)).build().unwrap();
        assert_eq!(agent.run("Go.").await.unwrap().stop(), stop, "{reason}");
    }
}

#[tokio::test]
async fn openais_own_tools_are_offered_and_their_items_go_back() {
    let thought =
        |id| json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": "x"});
    let search = json!({"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "q"}});
    let output = json!([thought("rs_1"), search, thought("rs_2"), call_item("a")]);
    let server = Server::start([whole_response(output.clone()), Responses.says("Done.")]).await;
    let tool = json!({"type": "web_search"});
    let client = server
        .builder()
        .api(Api::Responses)
        .server_tool(tool.clone());
    let agent = Agent::builder(client.build().unwrap()).commands(look_and_fail());
    agent.build().unwrap().run("Go.").await.unwrap();
    let body = server.last().body;
    assert_eq!(list(&body["tools"]).last(), Some(&tool));
    assert_eq!(list(&body["input"])[1..5], *list(&output));
}

#[tokio::test]
async fn claude_goes_on_after_a_summary_and_needs_no_fallback() {
    let server = binding_claude(|number| number >= 12).await;
    let fallback = ScriptedClient::new();
    let read = async |_, _| "word ".repeat(200);
    let agent = Agent::builder(Messages.client(&server))
        .commands(Command::from_schema("look", "Looks.", json!({}), read).read_only())
        .fallback(fallback.clone())
        .context_budget(1500);
    let outcome = agent.build().unwrap().run("Go.").await.unwrap();
    let chat = outcome.conversation();
    assert_eq!(outcome.text(), "Done.");
    assert!(chat.messages().len() < chat.history().len());
    assert!(fallback.requests().is_empty());
}
